#include <perfhook/bpf/latency.hpp>

#include <algorithm>

#include "base/handle.hpp"
#include "base/text.hpp"
#include "bpf/hits/call_timer.hpp"
#include "bpf/hits/probe_cost.hpp"

namespace perfhook::bpf {
namespace {

using detail::HitKeys;
using perfhook::detail::concat;

// A call that began in scope may return on another CPU or in another cgroup. Only a uprobe needs to
// be told the task, in whose files it is sought.
Target scope_of_returns(const Hook& hook, const Target& target) {
  const bool is_thread = target.kind() == Target::Kind::thread;
  if (hook.kind() != Hook::Kind::uprobe || (!is_thread && target.kind() != Target::Kind::process)) {
    return Target::system();
  }
  if (!target.cpus()) return target;
  if (target.id() == 0) return {};
  const Target task = is_thread ? Target::thread(target.id()) : Target::process(target.id());
  return target.starts_at_exec() ? task.from_exec() : task;
}

std::optional<detail::ProbeCost> cost_of_probes(const Hook& hook, const LatencyOptions& options) {
  if (options.with.empty()) return std::nullopt;
  return detail::ProbeCost{hook, options.with};
}

std::string so_many_calls(uint64_t calls) { return concat(calls, calls == 1 ? " call" : " calls"); }

}  // namespace

struct Latency::Impl {
  // The cost comes first, so that its counters have left the PMU when the timer's are opened.
  Impl(const Hook& hook, HitKeys keys, const LatencyOptions& options)
      : kind(hook.kind()),
        cost(cost_of_probes(hook, options)),
        timer(kind, std::move(keys), options),
        exit(hook.on_return().attach(timer.object(), timer.exit_handler(),
                                     scope_of_returns(hook, options.target))),
        entry(hook.attach(timer.object(), timer.entry_handler(), options.target)) {}

  Hook::Kind kind;
  std::optional<detail::ProbeCost> cost;
  detail::CallTimer timer;
  Attachment exit;
  Attachment entry;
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
    if (self.cost) self.cost->add(calls);
    for (const Count& count : calls.counts()) {
      self.has_estimates = self.has_estimates || count.running_ns() < count.enabled_ns();
    }
  }
  return all;
}

void Latency::stop() {
  Impl& self = impl();
  if (self.is_stopped) return;
  self.entry.disable();
  self.exit.disable();
  self.is_stopped = true;
  self.unreturned_at_stop = self.timer.unreturned_calls();
  self.under_way_at_stop = self.timer.calls_under_way();
}

void Latency::refresh() { impl().timer.refresh(); }

Loss Latency::loss() const {
  constexpr auto skipped = Loss::Kind::handler_skipped;
  Impl& self = impl();
  Loss loss = self.timer.loss();
  loss += self.entry.hook_loss();
  // The kernel skips a uprobe's return only at a depth at which the timer counts that itself.
  if (self.kind == Hook::Kind::uprobe) return loss;
  const Loss returns = self.exit.hook_loss();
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
  for (const auto& part : {self.entry.notes(), self.exit.notes(), self.timer.notes()}) {
    for (const std::string& note : part) add(note);
  }
  if (self.has_estimates) add("The events took turns on the PMU, so their totals are estimates.");
  if (self.cost) add(self.cost->cost_note());
  if (self.cost && self.is_spent) add(self.cost->share_note());
  if (self.unreturned_at_stop != 0) {
    add(concat("Not measured: ", so_many_calls(self.unreturned_at_stop), " whose return never came",
               self.kind == Hook::Kind::kprobe ? ", or was missed for lack of room in the kernel."
                                               : ", as after exit, exec or longjmp."));
  }
  if (self.under_way_at_stop != 0) {
    add("Not measured: " + so_many_calls(self.under_way_at_stop) + " still under way at the end.");
  }
  return notes;
}

}  // namespace perfhook::bpf
