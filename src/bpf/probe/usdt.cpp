#include <perfhook/bpf/uprobe.hpp>

#include <map>

#include "base/text.hpp"
#include "bpf/probe/probe_event.hpp"
#include "bpf/probe/usdt_slots.hpp"
#include "bpf/probe/user_probe.hpp"

namespace perfhook::bpf {
namespace {

using detail::ProbeAttachment;
using detail::UserProbes;

constexpr const char* usdt_layout_table = "__bpf_usdt_specs";
constexpr const char* usdt_address_table = "__bpf_usdt_ip_to_spec_id";

// A site's kernel cookie is the index of its layout, which holds the user's cookie.
void enter_usdt_layouts(ProbeAttachment& probes, UserProbes& user,
                        std::span<const symbols::UsdtSite> sites, uint64_t cookie) {
  auto slots = std::make_shared<detail::UsdtSlots>(probes.object.raw_map(usdt_layout_table));
  std::vector<std::string> unreadable;
  for (size_t i = 0; i < sites.size(); ++i) {
    auto layout = detail::parse_usdt_layout(sites[i].arguments(), detail::this_machine, unreadable);
    layout.cookie = cookie;
    user.sites[i].cookie = slots->slot_for(layout);
  }
  probes.keep(std::move(slots));
  if (!unreadable.empty()) {
    probes.note("bpf_usdt_arg() will fail for these arguments of " + user.hook + ": " +
                detail::abridge(unreadable) + ".");
  }
}

// Without cookies, a gate for each layout tells the handler which one applies.
void add_usdt_sites_by_layout(ProbeAttachment& probes, UserProbes user) {
  std::map<uint64_t, std::vector<UserProbes::Site>> by_layout;
  for (const UserProbes::Site& site : user.sites) {
    by_layout[site.cookie.value_or(0)].push_back({site.offset, site.semaphore});
  }
  const RawMap addresses = probes.object.raw_map(usdt_address_table);
  for (auto& [layout, sites] : by_layout) {
    user.sites = std::move(sites);
    detail::Wiring wiring = user.single_wiring();
    wiring.usdt_sites = addresses.fd();
    wiring.usdt_layout = static_cast<uint32_t>(layout);
    probes.add(wiring);
  }
}

}  // namespace

Attachment Usdt::attach(const Object& object) const {
  detail::uprobe_event_type();
  UserProbes user{file_, provider_ + ':' + name_, request().target()};
  const auto handler =
      detail::find_handler(object, request().handler, HandlerKind::probe, user.hook);
  const std::vector<symbols::UsdtSite> sites = user.file->resolve_usdt(provider_, name_);
  for (const symbols::UsdtSite& site : sites) {
    user.sites.push_back({site.offset(), site.semaphore(), request().cookie});
  }

  auto probes = std::make_unique<ProbeAttachment>(object, handler, request().target(),
                                                  detail::Skips::counted);
  const bool reads_arguments =
      bpf_object__find_map_by_name(object.native(), usdt_layout_table) != nullptr;
  if (reads_arguments) enter_usdt_layouts(*probes, user, sites, request().cookie.value_or(0));
  if (reads_arguments && !detail::has_cookies()) {
    add_usdt_sites_by_layout(*probes, std::move(user));
  } else {
    user.add_to(*probes);
  }
  return ProbeAttachment::start(std::move(probes));
}

}  // namespace perfhook::bpf
