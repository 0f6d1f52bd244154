#pragma once

#include <cstdint>
#include <optional>

namespace perfhook {

class Count;
namespace detail {
/// Marks a count as that of a pinned counter which lost its place on the PMU.
[[nodiscard]] Count as_evicted(Count count) noexcept;
}  // namespace detail

/// What a counter saw. With more events than hardware counters the kernel lets them take turns, so
/// a count is a raw value, the time that it covers, and an estimate for the whole.
///
///     if (auto cycles = count.scaled()) print(*cycles, count.coverage());
class Count {
 public:
  /// Makes the count of a counter that never ran.
  Count() = default;
  /// Makes a count from one reading of one perf event.
  Count(uint64_t raw, uint64_t enabled_ns, uint64_t running_ns) noexcept
      : raw_(raw), enabled_ns_(enabled_ns), running_ns_(running_ns), estimate_(raw) {
    if (running_ns < enabled_ns) extrapolate();
  }

  /// The events seen while it was on a counter.
  uint64_t raw() const noexcept { return raw_; }
  /// The time for which it should have counted, summed over threads or CPUs. A thread's time
  /// passes only while the thread runs.
  [[nodiscard]] uint64_t enabled_ns() const noexcept { return enabled_ns_; }
  /// The part of enabled_ns() for which the counter did count.
  [[nodiscard]] uint64_t running_ns() const noexcept { return running_ns_; }
  /// The estimate for all of enabled_ns(), which is raw() where coverage() is 1. Each thread or CPU
  /// is scaled by itself. Empty if the counter never ran, or was evicted.
  std::optional<uint64_t> scaled() const noexcept;
  /// running_ns() over enabled_ns(), from 0 to 1; 0 if it never ran.
  double coverage() const noexcept;
  /// Whether a pinned counter found no room on the PMU. The kernel then stops it and both of its
  /// times until the next enable(), so raw() is only a lower bound.
  [[nodiscard]] bool evicted() const noexcept { return evicted_; }

  /// Adds another thread's, CPU's or interval's count, keeping each one's own estimate.
  Count& operator+=(const Count& other) noexcept;
  /// What happened since an earlier reading of the same counter. Raw values and times of successive
  /// intervals add up exactly. The estimate comes from this interval's own times.
  [[nodiscard]] Count operator-(const Count& earlier) const noexcept;

  bool operator==(const Count&) const = default;

 private:
  friend Count detail::as_evicted(Count count) noexcept;
  void extrapolate() noexcept;

  uint64_t raw_ = 0;
  uint64_t enabled_ns_ = 0;
  uint64_t running_ns_ = 0;
  uint64_t estimate_ = 0;
  /// The enabled time of parts that never ran, of which estimate_ says nothing.
  uint64_t unseen_ns_ = 0;
  bool evicted_ = false;
};

}  // namespace perfhook
