#include "measure/latency/call_timer.hpp"

#include <latency.skel.h>
#include <chrono>

#include "base/handle.hpp"
#include "base/key_limit.hpp"
#include "base/text.hpp"
#include "bpf/loader/built_in.hpp"
#include "bpf/object/access.hpp"
#include "bpf/probe/probe_attachment.hpp"
#include "bpf/probe/syscall_format.hpp"
#include "bpf/uprobe/calls.hpp"
#include "built_in/measure/latency.h"

namespace perfhook::bpf::detail {
namespace {

// What the hook cannot see is told by the entry's attachment, which knows the target.
Attachment attach_syscall_exit(const Object& object, const Hook& hook, const Target& target) {
  const TracepointFormat exit = syscall_format(hook.name(), /*on_return=*/true);
  AttachRequest request;
  request.handler = "leave_syscall";
  request.aim_at(target);
  return ProbeAttachment::start(probe_tracepoint(object, exit.category(), exit.name(), request));
}

}  // namespace

uint32_t CallTimer::counters_needed(const LatencyOptions& options) {
  const uint32_t counters = options.with.empty() ? 0 : SliceCounters::needed_for(options.with);
  if (counters <= PERFHOOK_MOST_CALL_COUNTERS) return counters;
  throw Error(ErrorKind::invalid_argument,
              formatted("cannot read {} counters in each call; the most is {}", counters - 1,
                        PERFHOOK_MOST_CALL_COUNTERS - 1),
              "name fewer events; each group with a hardware event takes one counter more");
}

CallTimer::CallTimer(Hook::Kind kind, HitKeys keys, const LatencyOptions& options)
    : kind_(kind),
      keys_(std::move(keys)),
      object_(load(options)),
      unreturned_calls_(object_.global<uint64_t>("unreturned_calls")),
      early_calls_(object_.global<uint64_t>("early_calls")),
      too_deep_calls_(object_.global<uint64_t>("too_deep_calls")),
      uncounted_calls_(object_.global<uint64_t>("uncounted_calls")),
      calls_(object_.raw_map("calls")) {
  aggregates = {object_.raw_aggregate("times")};
  // The object's own loss is unknown, because of the plain hash of parked calls. A call that drops
  // out of that is counted as one that never returned.
  for (const AggregateInfo& aggregate : object_.aggregates()) {
    include(with_losses_.emplace_back(object_.raw_aggregate(aggregate.name)));
  }
  include(keys_);
  hook("forget_thread", "sched_process_exit");
  // A task runs on in the kernel after the first of these, and exec leaves only user calls behind.
  if (kind == Hook::Kind::kprobe) hook("forget_thread", "sched_process_free");
  if (kind == Hook::Kind::uprobe) hook("forget_thread", "sched_process_exec");
  if (options.with.empty()) return;

  aggregates.push_back(object_.raw_aggregate("totals"));
  // Wherever a call begins, it may go on on any CPU.
  include(counters_.emplace(options.with, Target::system(), Slices{object_}));
  hook("switch_thread", "sched_switch");
}

Object CallTimer::load(const LatencyOptions& options) const {
  constexpr uint64_t least_calls_at_once = 16'384;
  constexpr uint64_t kernel_stack_bytes = 16'384;
  const uint64_t room = perfhook::detail::checked_max_keys(options.max_keys);
  const uint64_t keys = keys_.empty() ? 1 : room;
  const uint32_t counters = counters_needed(options);

  auto spec = ObjectSpec::from_skeleton<latency_bpf>("the program that times calls");
  std::vector<std::string> handlers{"enter_function", "leave_function", "forget_thread"};
  if (kind_ == Hook::Kind::syscall) handlers = {"enter_syscall", "leave_syscall", "forget_thread"};
  if (kind_ == Hook::Kind::uprobe) {
    constexpr uint64_t parked_calls = 8192;
    handlers.insert(handlers.end(), {"enter_by_tail_call", "leave_at_return"});
    spec.set("parks_calls", 1).set_capacity("parked", parked_calls);
  }
  spec.set("stack_reach", kind_ == Hook::Kind::kprobe ? kernel_stack_bytes : uint64_t{INT64_MAX});
  spec.set_capacity("calls", std::max(room, least_calls_at_once)).set_capacity("times", keys);
  if (counters != 0) {
    handlers.emplace_back("switch_thread");
    Slices::prepare(spec, counters);
    // Histograms hold over five times their capacity if each key's times are alike, and every key
    // that has times must find room for its totals.
    spec.set_capacity("totals", 6 * keys + 32);
  }
  keys_.configure(spec);
  return spec.keep_only(handlers).load();
}

void CallTimer::hook(const char* handler, const char* tracepoint) {
  hooks_.push_back(hook_built_in(find_handler(object_, handler).fd, tracepoint));
}

void CallTimer::attach(const Hook& hook, const Target& target,
                       const std::function<void(CallShape)>& prepare) {
  const auto start = [&](CallShape shape) {
    if (prepare) prepare(shape);
    if (counters_) counters_->enable();
  };
  if (kind_ == Hook::Kind::uprobe) {
    const CallHandlers handlers{.on_call = find_handler(object_, "enter_function"),
                                .on_tail_call = find_handler(object_, "enter_by_tail_call"),
                                .at_return = find_handler(object_, "leave_at_return"),
                                .after_return = find_handler(object_, "leave_function")};
    entries_ = attach_to_calls(object_, handlers, UserPlace::of(hook), target, start);
    return include(*entries_);
  }
  start({});
  // A call that began in scope may return on another CPU or in another cgroup. The exit comes
  // first, so that no call is entered that could not be left.
  const bool is_syscall = kind_ == Hook::Kind::syscall;
  const bool sees_both_ends = is_syscall && !target.cpus() && !target.starts_at_exec() &&
                              target.kind() != Target::Kind::cgroup;
  exits_ = is_syscall
               ? attach_syscall_exit(object_, hook, sees_both_ends ? target : Target::system())
               : hook.on_return().attach(object_, "leave_function", Target::system());
  entries_ = hook.attach(object_, is_syscall ? "enter_syscall" : "enter_function", target);
  include(*exits_);
  include(*entries_);
  if (!sees_both_ends) return;
  const std::chrono::nanoseconds now = std::chrono::steady_clock::now().time_since_epoch();
  object_.global<uint64_t>("started_ns").set(now.count());
}

void CallTimer::prepare_to_absorb() {
  keys_.refresh();
  if (counters_) counters_->inspect();
}

// The first aggregate has the times, and the second the counters' totals.
void CallTimer::absorb(size_t aggregate, const Tally& tally, size_t entry) {
  Gathered& so_far = gathered_[keys_.decode(tally.key(entry))];
  if (aggregate == 0) {
    so_far.times += tally.histogram(entry);
    return;
  }
  const auto gained = read_plain<perfhook_call_counts>(tally.sums(entry).data());
  perfhook_slice& sums = so_far.sums ? *so_far.sums : so_far.sums.emplace(perfhook_slice{});
  for (size_t n = 0; n < std::size(gained.values); ++n) sums.increases[n] += gained.values[n];
}

std::vector<Calls> CallTimer::drain() {
  collect();
  std::vector<Calls> calls;
  calls.reserve(gathered_.size());
  for (auto& [key, gathered] : std::exchange(gathered_, {})) {
    std::vector<Count> counts;
    if (counters_) {
      counts = gathered.sums ? counters_->counts_of(*gathered.sums) : counters_->unknown_counts();
    }
    calls.push_back(
        perfhook::detail::Access::make<Calls>(key, std::move(gathered.times), std::move(counts)));
  }
  return calls;
}

uint64_t CallTimer::unreturned_calls() const { return unreturned_calls_.get(); }

uint64_t CallTimer::calls_under_way() const {
  uint64_t calls = 0;
  calls_.for_each_batch([&](size_t count, auto, auto) { calls += count; });
  return calls;
}

Loss CallTimer::loss() const {
  Loss loss = Measurement::Impl::loss();
  loss.add(Loss::Kind::handler_skipped, too_deep_calls_.get() + uncounted_calls_.get());
  return loss;
}

std::vector<std::string> CallTimer::notes() const {
  std::vector<std::string> notes = Measurement::Impl::notes();
  if (early_calls_.get() != 0) notes.push_back(describe_early_calls(early_calls_.get()));
  if (too_deep_calls_.get() != 0) {
    notes.push_back(
        formatted("Calls nested more than {} deep were skipped.", PERFHOOK_DEEPEST_CALL));
  }
  if (uncounted_calls_.get() != 0) {
    notes.emplace_back(
        "During some calls a counter could not be read, the kernel did not report a context "
        "switch, or a coroutine gave way to another. They are timed, but their events are missing "
        "from the totals.");
  }
  return notes;
}

}  // namespace perfhook::bpf::detail
