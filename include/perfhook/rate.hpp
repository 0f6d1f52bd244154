#pragma once

#include <cstdint>

namespace perfhook {

/// How often an event overflows. Both forms throw for 0, and for 2^63 or more.
class Rate {
 public:
  /// Once every so many events. For cpu-clock and task-clock they are nanoseconds.
  [[nodiscard]] static Rate period(uint64_t events);
  /// About so many times a second: the kernel keeps adjusting the period.
  [[nodiscard]] static Rate frequency(uint64_t hertz);

  [[nodiscard]] bool is_frequency() const noexcept { return is_frequency_; }
  [[nodiscard]] uint64_t value() const noexcept { return value_; }

  bool operator==(const Rate&) const = default;

 private:
  Rate(uint64_t value, bool is_frequency);

  uint64_t value_;
  bool is_frequency_;
};

}  // namespace perfhook
