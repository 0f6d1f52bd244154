#pragma once

#include <perfhook/bpf/latency.hpp>

#include <optional>
#include <string>
#include <vector>

#include "bpf/attribution/slice_counters.hpp"
#include "bpf/hits/hit_keys.hpp"
#include "sys/fd.hpp"

namespace perfhook::bpf::detail {

/// latency.bpf.c, loaded, with its counters and its hooks on the scheduler. The owner attaches
/// exit_handler() and then entry_handler(), so that no call is entered that could not be left.
class CallTimer {
 public:
  /// Throws if the program cannot read so many counters.
  static uint32_t counters_needed(const LatencyOptions& options);

  CallTimer(Hook::Kind kind, HitKeys keys, const LatencyOptions& options);

  [[nodiscard]] const Object& object() const noexcept { return object_; }
  [[nodiscard]] std::string entry_handler() const;
  [[nodiscard]] std::string exit_handler() const;

  /// Drains while the handlers run, and else peeks.
  std::vector<Calls> read(bool handlers_run);
  void refresh();

  /// Those whose thread went on, or ended, with no return seen.
  [[nodiscard]] uint64_t unreturned_calls() const;
  /// Only once the handlers have stopped.
  [[nodiscard]] uint64_t calls_under_way() const;
  [[nodiscard]] Loss loss() const;
  [[nodiscard]] std::vector<std::string> notes() const;

 private:
  [[nodiscard]] Object load(const LatencyOptions& options) const;
  void hook(const char* handler, const char* tracepoint);

  Hook::Kind kind_;
  HitKeys keys_;
  Object object_;
  /// The times, then the counters' totals if there are events.
  std::vector<RawAggregate> aggregates_;
  std::optional<SliceCounters> counters_;
  std::vector<sys::Fd> hooks_;
};

}  // namespace perfhook::bpf::detail
