#pragma once

#include <perfhook/overflow_signal.hpp>

namespace perfhook::detail {

/// An OverflowSignal's request, checked and with its defaults filled in.
struct SignalPlan {
  Event event;
  Rate period;
  Target target;
  int signal = 0;
  int receiver = 0;
  bool repeat = false;
  bool synchronous = false;
  std::function<void(perf_event_attr&)> adjust_attr;
};

/// The kernel object that sends an OverflowSignal's signal.
class SignalSource {
 public:
  SignalSource() = default;
  SignalSource(const SignalSource&) = delete;
  SignalSource& operator=(const SignalSource&) = delete;
  virtual ~SignalSource() = default;

  virtual void arm() = 0;
  virtual void disarm() noexcept = 0;
  [[nodiscard]] virtual bool sent(const siginfo_t& info) const noexcept = 0;
  [[nodiscard]] virtual std::vector<std::string> notes() const = 0;
};

/// A perf event's overflow. Not for a clock that signals once.
std::unique_ptr<SignalSource> open_overflow_source(SignalPlan plan);

/// A timer on the thread's CPU time, for a clock that signals once. A perf event stops by itself
/// only through IOC_REFRESH, and on a clock event that can deadlock Linux 6.16 and 6.17.
std::unique_ptr<SignalSource> open_cpu_timer_source(const SignalPlan& plan);

}  // namespace perfhook::detail
