#include <perfhook/bpf/latency.hpp>

#include <unistd.h>

#include "base/text.hpp"
#include "measure/latency/call_timer.hpp"
#include "measure/latency/probe_cost.hpp"

namespace perfhook::bpf {
namespace {

using detail::HitKeys;

// Measuring the cost later would add its own system calls to such a target's.
bool is_callers_own(const Target& target) {
  return target.kind() == Target::Kind::thread ||
         (target.kind() == Target::Kind::process && target.id() == ::getpid());
}

std::string so_many_calls(uint64_t calls) {
  return formatted("{}{}", calls, calls == 1 ? " call" : " calls");
}

}  // namespace

struct Latency::Impl final : detail::CallTimer {
  Impl(const Hook& hook, const LatencyOptions& options)
      : CallTimer(hook.kind(), {hook, options.target, options.by, HitKeys::Of::call}, options),
        kind(hook.kind()),
        cost(hook, options.with) {
    attach(hook, options.target, [&](detail::CallShape shape) {
      cost.expect(shape);
      if (!options.with.empty() || is_callers_own(options.target)) cost.measure();
    });
  }

  void stop() override {
    CallTimer::stop();
    unreturned_at_stop = unreturned_calls();
    under_way_at_stop = calls_under_way();
  }
  [[nodiscard]] Loss loss() const override;
  [[nodiscard]] std::vector<std::string> notes() const override;

  Hook::Kind kind;
  detail::ProbeCost cost;
  bool has_estimates = false;
  uint64_t unreturned_at_stop = 0;
  uint64_t under_way_at_stop = 0;
};

Latency::Latency(const Hook& hook, const LatencyOptions& options)
    : Measurement(std::make_unique<Impl>(hook.on_entry(), options), "Latency") {}

Latency::Impl& Latency::impl() const { return static_cast<Impl&>(Measurement::impl()); }

std::vector<Calls> Latency::drain() {
  Impl& self = impl();
  std::vector<Calls> all = self.drain();
  for (const Calls& calls : all) {
    self.cost.add(calls);
    for (const Count& count : calls.counts()) {
      self.has_estimates = self.has_estimates || count.running_ns() < count.enabled_ns();
    }
  }
  return all;
}

Loss Latency::Impl::loss() const {
  constexpr auto skipped = Loss::Kind::handler_skipped;
  Loss loss = CallTimer::loss();
  const Loss returns = return_loss();
  // Where the kernel keeps no count of missed returns, they show as calls that never returned.
  if (kind == Hook::Kind::kprobe && !returns.is_exact(skipped)) {
    loss.add(skipped, is_stopped() ? unreturned_at_stop : unreturned_calls());
  }
  return loss;
}

std::vector<std::string> Latency::Impl::notes() const {
  std::vector<std::string> notes = CallTimer::notes();
  const auto add = [&](const std::string& note) { merge_notes(notes, note); };
  if (has_estimates) add("The events took turns on the PMU, so their totals are estimates.");
  add(cost.cost_note());
  if (is_spent()) add(cost.share_note());
  if (unreturned_at_stop != 0) {
    add(formatted("Not measured: {} whose return never came{}", so_many_calls(unreturned_at_stop),
                  kind == Hook::Kind::kprobe ? ", or was missed for lack of room in the kernel."
                                             : ", as after an exception, longjmp, exit or exec."));
  }
  if (under_way_at_stop != 0) {
    add(formatted("Not measured: {} still under way at the end.",
                  so_many_calls(under_way_at_stop)));
  }
  return notes;
}

}  // namespace perfhook::bpf
