#include <perfhook/bpf/latency.hpp>

#include <unistd.h>

#include <algorithm>

#include "base/handle.hpp"
#include "base/text.hpp"
#include "measure/latency/call_timer.hpp"
#include "measure/latency/probe_cost.hpp"

namespace perfhook::bpf {
namespace {

using detail::HitKeys;
using perfhook::detail::concat;

// Measuring the cost later would add its own system calls to such a target's.
bool is_callers_own(const Target& target) {
  return target.kind() == Target::Kind::thread ||
         (target.kind() == Target::Kind::process && target.id() == ::getpid());
}

std::string so_many_calls(uint64_t calls) { return concat(calls, calls == 1 ? " call" : " calls"); }

}  // namespace

struct Latency::Impl {
  Impl(const Hook& hook, HitKeys keys, const LatencyOptions& options)
      : kind(hook.kind()), cost(hook, options.with), timer(kind, std::move(keys), options) {
    timer.attach(hook, options.target, [&](detail::CallShape shape) {
      cost.expect(shape);
      if (!options.with.empty() || is_callers_own(options.target)) cost.measure();
    });
  }

  Hook::Kind kind;
  detail::ProbeCost cost;
  detail::CallTimer timer;
  bool is_stopped = false;
  bool is_spent = false;
  bool has_estimates = false;
  uint64_t unreturned_at_stop = 0;
  uint64_t under_way_at_stop = 0;
};

Latency::Latency(const Hook& hook, const LatencyOptions& options) {
  const Hook entry = hook.on_entry();
  impl_ = std::make_unique<Impl>(
      entry, HitKeys{entry, options.target, options.by, HitKeys::Of::call}, options);
}
Latency::Latency(Latency&& other) noexcept = default;
Latency& Latency::operator=(Latency&& other) noexcept = default;
Latency::~Latency() = default;

Latency::Impl& Latency::impl() const { return *perfhook::detail::unless_moved(impl_, "Latency"); }

std::vector<Calls> Latency::drain() {
  Impl& self = impl();
  if (self.is_spent) return {};
  std::vector<Calls> all = self.timer.read(!self.is_stopped);
  self.is_spent = self.is_stopped;
  for (const Calls& calls : all) {
    self.cost.add(calls);
    for (const Count& count : calls.counts()) {
      self.has_estimates = self.has_estimates || count.running_ns() < count.enabled_ns();
    }
  }
  return all;
}

void Latency::stop() {
  Impl& self = impl();
  if (self.is_stopped) return;
  self.timer.stop();
  self.is_stopped = true;
  self.unreturned_at_stop = self.timer.unreturned_calls();
  self.under_way_at_stop = self.timer.calls_under_way();
}

void Latency::refresh() { impl().timer.refresh(); }

std::vector<std::string> Latency::files() const { return impl().timer.files(); }

Loss Latency::loss() const {
  constexpr auto skipped = Loss::Kind::handler_skipped;
  Impl& self = impl();
  Loss loss = self.timer.loss();
  const Loss returns = self.timer.return_loss();
  loss += returns;
  // Where the kernel keeps no count of missed returns, they show as calls that never returned.
  if (self.kind == Hook::Kind::kprobe && !returns.is_exact(skipped)) {
    loss.add(skipped, self.is_stopped ? self.unreturned_at_stop : self.timer.unreturned_calls());
  }
  return loss;
}

std::vector<std::string> Latency::notes() const {
  const Impl& self = impl();
  std::vector<std::string> notes;
  const auto add = [&](const std::string& note) {
    if (!note.empty() && std::find(notes.begin(), notes.end(), note) == notes.end()) {
      notes.push_back(note);
    }
  };
  for (const std::string& note : self.timer.notes()) add(note);
  if (self.has_estimates) add("The events took turns on the PMU, so their totals are estimates.");
  add(self.cost.cost_note());
  if (self.is_spent) add(self.cost.share_note());
  if (self.unreturned_at_stop != 0) {
    add(concat("Not measured: ", so_many_calls(self.unreturned_at_stop), " whose return never came",
               self.kind == Hook::Kind::kprobe
                   ? ", or was missed for lack of room in the kernel."
                   : ", as after an exception, longjmp, exit or exec."));
  }
  if (self.under_way_at_stop != 0) {
    add("Not measured: " + so_many_calls(self.under_way_at_stop) + " still under way at the end.");
  }
  return notes;
}

}  // namespace perfhook::bpf
