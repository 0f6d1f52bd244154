#include <perfhook/bpf/uprobe.hpp>

#include <map>

#include "base/text.hpp"
#include "bpf/probe/probe_event.hpp"
#include "bpf/uprobe/semaphore.hpp"
#include "bpf/uprobe/usdt_slots.hpp"
#include "bpf/uprobe/user_attachment.hpp"

namespace perfhook::bpf {
namespace detail {
namespace {

constexpr const char* usdt_layout_table = "__bpf_usdt_specs";
constexpr const char* usdt_address_table = "__bpf_usdt_ip_to_spec_id";

// A site's kernel cookie is the index of its layout, which holds the user's cookie.
void enter_usdt_layouts(ProbeAttachment& probes, const UserFile& file,
                        std::span<const symbols::UsdtSite> found, std::span<UserSite> sites) {
  auto slots = std::make_shared<UsdtSlots>(probes.object.raw_map(usdt_layout_table));
  std::vector<std::string> unreadable;
  for (size_t i = 0; i < sites.size(); ++i) {
    auto layout = parse_usdt_layout(found[i].arguments(), this_machine, unreadable);
    layout.cookie = sites[i].cookie.value_or(0);
    sites[i].cookie = slots->slot_for(layout);
  }
  probes.keep(std::move(slots));
  if (!unreadable.empty()) {
    probes.note(formatted("bpf_usdt_arg() will fail for these arguments of {}: {}.", file.hook,
                          abridge(unreadable)));
  }
}

// Without cookies, a gate for each layout tells the handler which one applies.
void add_usdt_sites_by_layout(ProbeAttachment& probes, std::span<const UserSite> sites,
                              Planting& planting) {
  std::map<uint64_t, std::vector<UserSite>> by_layout;
  for (const UserSite& site : sites) {
    by_layout[site.cookie.value_or(0)].push_back({site.offset, site.semaphore});
  }
  const RawMap addresses = probes.object.raw_map(usdt_address_table);
  for (auto& [layout, alike] : by_layout) {
    Wiring wiring = planting.wiring(std::move(alike), Planting::Probe::instruction);
    wiring.usdt_sites = addresses.fd();
    wiring.usdt_layout = static_cast<uint32_t>(layout);
    probes.add(wiring);
  }
}

std::unique_ptr<Planting> probe_usdt(const Object& object, const UserFile& file,
                                     std::span<const symbols::UsdtSite> found,
                                     const Handler& handler) {
  const bool reads_arguments =
      bpf_object__find_map_by_name(object.native(), usdt_layout_table) != nullptr;
  const bool by_layout = reads_arguments && !has_cookies();
  return Planting::make(file, {found.size(), false, by_layout}, [&](Planting& planting) {
    std::vector<UserSite> sites;
    for (const symbols::UsdtSite& site : found) {
      sites.push_back({static_cast<uint64_t>(site.offset()),
                       static_cast<uint64_t>(site.semaphore().value_or(symbols::FileOffset{})),
                       planting.named_sites().add(site.provider() + ':' + site.name())});
    }
    auto probes =
        std::make_unique<ProbeAttachment>(object, handler, file.processes->scope(), Skips::counted);
    if (reads_arguments) enter_usdt_layouts(*probes, file, found, sites);
    if (by_layout) {
      add_usdt_sites_by_layout(*probes, sites, planting);
    } else {
      probes->add(planting.wiring(sites, Planting::Probe::instruction));
    }
    planting.adopt(ProbeAttachment::start(std::move(probes)));
    raise_missed_semaphores(object, file, sites, planting);
  });
}

}  // namespace
}  // namespace detail

Attachment Usdt::attach(const Object& object) const {
  return detail::attach_to_user_files(
      object, {file_, provider_ + ':' + name_, request().target(), detail::Sites{request()}},
      [self = *this](const Object& held, const detail::UserFile& file) {
        const auto handler =
            detail::find_handler(held, self.request().handler, HandlerKind::probe, file.hook);
        return detail::probe_usdt(held, file, file.elf->resolve_usdt(self.provider_, self.name_),
                                  handler);
      });
}

}  // namespace perfhook::bpf
