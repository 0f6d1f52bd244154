#pragma once

#include <perfhook/bpf/measurement.hpp>
#include <perfhook/bpf/task_field.hpp>
#include <perfhook/bpf/value.hpp>
#include <perfhook/count.hpp>
#include <perfhook/event.hpp>
#include <perfhook/target.hpp>

#include <string>
#include <vector>

namespace perfhook::detail {
struct Access;
}

namespace perfhook::bpf {

struct AttributionOptions {
  Target target = Target::system();
  /// The keys by which to keep tasks apart. With none, all of the target is one Share.
  std::vector<TaskField> by{};
  /// The most shares between two drains, up to 4,194,304. Each takes about 700 bytes in the kernel.
  uint64_t max_keys = 16'384;
};

/// What the tasks with one key were credited with.
class Share {
 public:
  /// A record with a field for each of AttributionOptions::by.
  [[nodiscard]] const Value& key() const noexcept { return key_; }
  /// One for each event, group after group. enabled_ns() is the time that those tasks ran.
  [[nodiscard]] const std::vector<Count>& counts() const noexcept { return counts_; }

 private:
  friend struct perfhook::detail::Access;
  Share(Value key, std::vector<Count> counts) : key_(std::move(key)), counts_(std::move(counts)) {}

  Value key_;
  std::vector<Count> counts_;
};

/// Counts events by process, thread, name or cgroup. The events are open once on each CPU, however
/// many tasks there are, and BPF credits their increase to each task as it leaves the CPU. In its
/// loss(), map_full counts the time slices that found no room, and handler_skipped those with an
/// unreadable counter or an unreported context switch.
///
///     Attribution usage{{{events::cycles(), events::instructions()}}, {.by = {TaskField::pid}}};
///     for (const Share& share : usage.drain()) use(share.key().at("pid"), share.counts()[0]);
class Attribution : public Measurement {
 public:
  /// Takes groups as Event::parse_groups() gives them. You can ask for up to 31 events. Each group
  /// with a hardware event in it uses one more of the 31.
  explicit Attribution(const std::vector<std::vector<Event>>& groups,
                       const AttributionOptions& options = {});

  /// These pause and resume the counting. enable() throws after stop().
  void disable();
  void enable();
  /// All that was counted since the last drain, sorted by key: of tasks that are running now, and
  /// of those that have exited.
  [[nodiscard]] std::vector<Share> drain();

 private:
  struct Impl;
  [[nodiscard]] Impl& impl() const;
};

}  // namespace perfhook::bpf
