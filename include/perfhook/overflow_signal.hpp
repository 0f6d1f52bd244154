#pragma once

#include <perfhook/event.hpp>
#include <perfhook/target.hpp>

#include <csignal>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

struct perf_event_attr;

namespace perfhook {

struct OverflowSignalOptions {
  /// The signal to send, SIGIO by default. Real-time signals queue; others merge while pending.
  std::optional<int> signal{};
  /// Sends a signal after every N events, not only after the first N.
  bool repeat = false;
  /// The thread whose events are counted.
  Target target{};
  /// The id of the thread that gets the signal. The default is the thread that is counted.
  std::optional<int> receiver{};
  /// Has the kernel raise SIGTRAP in the counted thread before it runs on in user mode, with the
  /// address of a breakpoint in si_addr. It needs Linux 5.13.
  bool synchronous = false;
  /// Edits the event's attr last, for bits that have no option.
  std::function<void(perf_event_attr&)> adjust_attr{};
};

/// Sends a signal once a thread has caused so many events. The caller installs the handler, and
/// keeps it until this object is disarmed and no signal is pending. A hardware event's signal comes
/// a little late, so for an exact figure read a Counter of the same event in the handler.
///
///     OverflowSignal budget{events::instructions(), 50'000'000, {.signal = SIGRTMIN}};
///     budget.arm();
class OverflowSignal {
 public:
  /// It starts disarmed. For cpu-clock and task-clock, `events` is in nanoseconds.
  OverflowSignal(const Event& event, uint64_t events, const OverflowSignalOptions& options = {});
  OverflowSignal(OverflowSignal&& other) noexcept;
  OverflowSignal& operator=(OverflowSignal&& other) noexcept;
  /// Disarms, unless it runs in a forked child, whose copy only shares the parent's event.
  ~OverflowSignal();

  /// Counts from zero, whatever came before. Not for use in a signal handler.
  void arm();
  /// No further signal is sent; one already pending still arrives. Safe in a signal handler.
  void disarm() noexcept;
  /// Whether a handler's signal came from this object. Safe in a signal handler.
  [[nodiscard]] bool sent(const siginfo_t& info) const noexcept;

  /// Sentences for the user on anything that could not be done as asked.
  [[nodiscard]] std::vector<std::string> notes() const;

 private:
  struct Impl;
  [[nodiscard]] Impl& impl() const;

  std::unique_ptr<Impl> impl_;
};

}  // namespace perfhook
