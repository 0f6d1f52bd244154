#pragma once

#include <chrono>
#include <optional>
#include <vector>

namespace perfhook::cli {

using Clock = std::chrono::steady_clock;

/// Deadlines lie on a grid from the start, so lateness never adds up. Missed ones are skipped.
class Metronome {
 public:
  Metronome(Clock::time_point start, std::optional<Clock::duration> period)
      : period_(period.value_or(Clock::duration::zero())),
        next_(period ? start + *period : Clock::time_point::max()) {}

  [[nodiscard]] Clock::time_point next() const { return next_; }

  bool has_ticked(Clock::time_point now) {
    if (now < next_) return false;
    next_ += ((now - next_) / period_ + 1) * period_;
    return true;
  }

 private:
  Clock::duration period_;
  Clock::time_point next_;
};

/// Returns when one is readable, a signal has come, or the deadline has passed.
void wait_for_any(const std::vector<int>& fds, Clock::time_point deadline);

}  // namespace perfhook::cli
