#include <perfhook/bpf/attribution.hpp>
#include <perfhook/error.hpp>

#include <attribution.skel.h>
#include <map>

#include "base/handle.hpp"
#include "base/key_limit.hpp"
#include "base/text.hpp"
#include "bpf/gate/scope.hpp"
#include "bpf/loader/built_in.hpp"
#include "bpf/object/access.hpp"
#include "measure/frame/slice_counters.hpp"
#include "measure/frame/task_keys.hpp"
#include "sys/bpf_link.hpp"
#include "sys/unshared_fd.hpp"

namespace perfhook::bpf {
namespace {

using perfhook::detail::concat;

bool needs_ids_of_the_dead(const detail::TaskKeys& keys) {
  return keys.translates_ids() && (keys.has(TaskField::pid) || keys.has(TaskField::tid));
}

// An exec renames its task too, which keeps what came before out of a launched command's share.
bool needs_renames(const detail::TaskKeys& keys, const Target& target) {
  return keys.has(TaskField::comm) || target.starts_at_exec();
}

Object load_attribution(uint32_t counters, uint32_t switch_counters, uint64_t max_keys,
                        const detail::TaskKeys& keys, const Target& target,
                        const detail::Scope& scope) {
  auto spec = ObjectSpec::from_skeleton<attribution_bpf>("the program that credits tasks");
  detail::Slices::prepare(spec, counters);
  spec.set("switch_counters", switch_counters).set_capacity("shares", max_keys);
  if (!needs_ids_of_the_dead(keys)) spec.leave_out("perfhook_exit").set_capacity("exiting", 1);
  if (!needs_renames(keys, target)) spec.leave_out("perfhook_rename");
  keys.configure(spec);
  scope.share_with(detail::ObjectAccess::opened(spec));
  return spec.load();
}

// Unlike a context switch, BPF cannot tell beforehand that one will be counted.
std::vector<std::string> notes_on_cgroup_switches(const std::vector<std::vector<Event>>& groups) {
  for (const std::vector<Event>& group : groups) {
    for (const Event& event : group) {
      if (event.generic_name() != "cgroup-switches") continue;
      return {
          concat(perfhook::detail::quote(event.name()),
                 " is credited to the task that arrives on the CPU, not to the one that leaves")};
    }
  }
  return {};
}

}  // namespace

struct Attribution::Impl {
  Impl(const std::vector<std::vector<Event>>& groups, const AttributionOptions& options,
       uint32_t counters_needed, uint64_t max_keys)
      : keys(options.by),
        scope(detail::Scope::of(options.target)),
        object(load_attribution(counters_needed,
                                detail::SliceCounters::switch_counters_among(groups), max_keys,
                                keys, options.target, *scope)),
        shares(object.raw_aggregate("shares")),
        slices(object),
        counters(groups, options.target, slices),
        event_notes(notes_on_cgroup_switches(groups)) {
    slices.follow(needs_renames(keys, options.target));
    if (needs_ids_of_the_dead(keys)) hook("perfhook_exit", "sched_process_exit");
    for (const int cpu : counters.cpus()) slices.end_slice_on(cpu);
    counters.enable();
  }

  void hook(std::string_view handler, const char* tracepoint) {
    sys::Fd link = sys::link_raw_tracepoint(detail::find_handler(object, handler).fd, tracepoint);
    if (!link) throw detail::built_in_failure(errno, concat("cannot attach to ", tracepoint));
    hooks.emplace_back(std::move(link));
  }

  detail::TaskKeys keys;
  std::shared_ptr<const detail::Scope> scope;
  Object object;
  Sums<perfhook_task_key, perfhook_slice> shares;
  /// Naming keys can fail, and then these wait for the next drain.
  Sums<perfhook_task_key, perfhook_slice>::Entries undecoded;
  detail::Slices slices;
  detail::SliceCounters counters;
  std::vector<std::string> event_notes;
  std::vector<sys::UnsharedFd> hooks;
};

Attribution::Attribution(const std::vector<std::vector<Event>>& groups,
                         const AttributionOptions& options)
    : impl_(std::make_unique<Impl>(groups, options, detail::SliceCounters::needed_for(groups),
                                   perfhook::detail::checked_max_keys(options.max_keys))) {}
Attribution::Attribution(Attribution&& other) noexcept = default;
Attribution& Attribution::operator=(Attribution&& other) noexcept = default;
Attribution::~Attribution() = default;

Attribution::Impl& Attribution::impl() const {
  return *perfhook::detail::unless_moved(impl_, "Attribution");
}

// The hooks stay: what a counter gained before it stopped is credited when that slice ends.
void Attribution::disable() { impl().counters.disable(); }
void Attribution::enable() { impl().counters.enable(); }

std::vector<Share> Attribution::drain() {
  Impl& self = impl();
  for (const int cpu : self.counters.cpus()) self.slices.end_slice_on(cpu);
  for (const auto& entry : self.shares.drain()) self.undecoded.push_back(entry);
  self.counters.inspect();
  self.keys.refresh();

  std::map<Value, std::vector<Count>> merged;
  for (const auto& [key, sums] : self.undecoded) {
    const std::vector<Count> counts = self.counters.counts_of(sums);
    std::vector<Count>& total =
        merged.try_emplace(self.keys.decode(key), counts.size()).first->second;
    for (size_t i = 0; i < counts.size(); ++i) total[i] += counts[i];
  }
  std::vector<Share> shares;
  shares.reserve(merged.size());
  for (auto& [key, counts] : merged) {
    shares.push_back(perfhook::detail::Access::make<Share>(key, std::move(counts)));
  }
  self.undecoded.clear();
  return shares;
}

void Attribution::refresh() {
  impl().counters.refresh();
  impl().keys.refresh();
}

Loss Attribution::loss() const {
  const Impl& self = impl();
  Loss loss = self.shares.loss();
  loss += self.scope->loss();
  loss.add(Loss::Kind::handler_skipped, self.slices.skipped());
  return loss.add(Loss::Kind::cpu_gaps, self.counters.cpu_gaps());
}

std::vector<std::string> Attribution::notes() const {
  const Impl& self = impl();
  std::vector<std::string> notes = self.event_notes;
  for (const auto& part : {self.counters.notes(), self.keys.notes(), self.scope->notes()}) {
    notes.insert(notes.end(), part.begin(), part.end());
  }
  return notes;
}

}  // namespace perfhook::bpf
