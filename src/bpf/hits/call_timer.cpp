#include "bpf/hits/call_timer.hpp"

#include <latency.skel.h>
#include <map>

#include "../../../bpf/latency.h"
#include "base/handle.hpp"
#include "base/text.hpp"
#include "bpf/gate/built_in.hpp"
#include "bpf/object/access.hpp"
#include "sys/bpf_link.hpp"

namespace perfhook::bpf::detail {

using perfhook::detail::concat;

uint32_t CallTimer::counters_needed(const LatencyOptions& options) {
  const uint32_t counters = options.with.empty() ? 0 : SliceCounters::needed_for(options.with);
  if (counters <= PERFHOOK_MOST_CALL_COUNTERS) return counters;
  throw Error(ErrorKind::invalid_argument,
              concat("cannot read ", counters - 1, " counters in each call; the most is ",
                     PERFHOOK_MOST_CALL_COUNTERS - 1),
              "name fewer events; each group with a hardware event takes one counter more");
}

CallTimer::CallTimer(Hook::Kind kind, HitKeys keys, const LatencyOptions& options)
    : kind_(kind),
      keys_(std::move(keys)),
      object_(load(options)),
      aggregates_{object_.raw_aggregate("times")} {
  hook("forget_thread", "sched_process_exit");
  // A task runs on in the kernel after the first of these, and exec leaves only user calls behind.
  if (kind == Hook::Kind::kprobe) hook("forget_thread", "sched_process_free");
  if (kind == Hook::Kind::uprobe) hook("forget_thread", "sched_process_exec");
  if (options.with.empty()) return;

  aggregates_.push_back(object_.raw_aggregate("totals"));
  // Wherever a call begins, it may go on on any CPU.
  counters_.emplace(options.with, Target::system(), object_);
  counters_->enable();
  hook("switch_thread", "sched_switch");
}

Object CallTimer::load(const LatencyOptions& options) const {
  constexpr uint64_t least_calls_at_once = 16'384;
  constexpr uint64_t kernel_stack_bytes = 16'384;
  const uint64_t room = checked_key_room(options.max_keys);
  const uint64_t keys = keys_.empty() ? 1 : room;
  const uint32_t counters = counters_needed(options);

  auto spec = ObjectSpec::from_skeleton<latency_bpf>("the program that times calls");
  std::vector<std::string> handlers{entry_handler(), exit_handler(), "forget_thread"};
  spec.set("stack_reach", kind_ == Hook::Kind::kprobe ? kernel_stack_bytes : uint64_t{INT64_MAX});
  spec.set_capacity("calls", std::max(room, least_calls_at_once)).set_capacity("times", keys);
  if (counters != 0) {
    const CpuSet cpus = CpuSet::possible();
    handlers.emplace_back("switch_thread");
    spec.set("counters_in_use", counters);
    spec.set_capacity("counters", (*std::prev(cpus.end()) + 1ULL) * PERFHOOK_MOST_COUNTERS);
    // Histograms hold over five times their capacity if each key's times are alike, and every key
    // that has times must find room for its totals.
    spec.set_capacity("totals", 6 * keys + 32);
  }
  keys_.configure(spec);
  return spec.keep_only(handlers).load();
}

void CallTimer::hook(const char* handler, const char* tracepoint) {
  sys::Fd link = sys::link_raw_tracepoint(find_handler(object_, handler).fd, tracepoint);
  if (!link) throw built_in_failure(errno, concat("cannot attach to ", tracepoint));
  hooks_.push_back(std::move(link));
}

std::string CallTimer::entry_handler() const {
  return kind_ == Hook::Kind::syscall ? "enter_syscall" : "enter_function";
}

std::string CallTimer::exit_handler() const {
  return kind_ == Hook::Kind::syscall ? "perfhook_leave_syscall" : "leave_function";
}

std::vector<Calls> CallTimer::read(bool handlers_run) {
  std::vector<Tally> tallies;
  if (handlers_run) {
    tallies = RawAggregate::drain_together(aggregates_);
  } else {
    for (const RawAggregate& aggregate : aggregates_) tallies.push_back(aggregate.peek());
  }
  keys_.refresh();

  struct Gathered {
    Histogram times;
    std::optional<perfhook_slice> sums;
  };
  std::map<Value, Gathered> merged;
  for (size_t i = 0; i < tallies.front().size(); ++i) {
    merged[keys_.decode(tallies.front().key(i))].times += tallies.front().histogram(i);
  }
  if (counters_) {
    counters_->inspect();
    const Tally& totals = tallies.back();
    for (size_t i = 0; i < totals.size(); ++i) {
      const auto gained = read_plain<perfhook_call_counts>(totals.sums(i).data());
      std::optional<perfhook_slice>& so_far = merged[keys_.decode(totals.key(i))].sums;
      perfhook_slice& sums = so_far ? *so_far : so_far.emplace(perfhook_slice{});
      for (size_t n = 0; n < std::size(gained.values); ++n) sums.increases[n] += gained.values[n];
    }
  }
  std::vector<Calls> calls;
  calls.reserve(merged.size());
  for (auto& [key, gathered] : merged) {
    std::vector<Count> counts;
    if (counters_) {
      counts = gathered.sums ? counters_->counts_of(*gathered.sums) : counters_->unknown_counts();
    }
    calls.push_back(
        perfhook::detail::Access::make<Calls>(key, std::move(gathered.times), std::move(counts)));
  }
  return calls;
}

void CallTimer::refresh() {
  if (counters_) counters_->refresh();
  keys_.refresh();
}

uint64_t CallTimer::unreturned_calls() const {
  return object_.global<uint64_t>("unreturned_calls").get();
}

uint64_t CallTimer::calls_under_way() const {
  uint64_t calls = 0;
  object_.raw_map("calls").for_each_batch([&](size_t count, auto, auto) { calls += count; });
  return calls;
}

Loss CallTimer::loss() const {
  Loss loss = object_.loss();
  for (const char* name : {"too_deep_calls", "uncounted_calls"}) {
    loss.add(Loss::Kind::handler_skipped, object_.global<uint64_t>(name).get());
  }
  if (counters_) loss.add(Loss::Kind::cpu_gaps, counters_->cpu_gaps());
  return loss;
}

std::vector<std::string> CallTimer::notes() const {
  std::vector<std::string> notes = keys_.notes();
  if (counters_) {
    for (std::string& note : counters_->notes()) notes.push_back(std::move(note));
  }
  if (object_.global<uint64_t>("too_deep_calls").get() != 0) {
    notes.push_back(
        concat("Calls nested more than ", PERFHOOK_DEEPEST_CALL, " deep were skipped."));
  }
  if (object_.global<uint64_t>("uncounted_calls").get() != 0) {
    notes.emplace_back(
        "During some calls a counter could not be read, or the kernel did not report a context "
        "switch. They are timed, but their events are missing from the totals.");
  }
  return notes;
}

}  // namespace perfhook::bpf::detail
