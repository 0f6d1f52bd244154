#pragma once

#include <csignal>

#include "sys/fd.hpp"

namespace perfhook::cli {

/// Turns the first SIGINT or SIGTERM into a request to stop. A second one exits at once, with
/// 128 + its number, wherever the program is stuck. One object may exist at a time.
class StopSignals {
 public:
  StopSignals();
  StopSignals(const StopSignals&) = delete;
  StopSignals& operator=(const StopSignals&) = delete;
  ~StopSignals();

  /// The signal's number, or 0 while none has come.
  [[nodiscard]] int received() const;
  /// Whether it came from the keyboard, and so reached the whole foreground process group.
  [[nodiscard]] bool came_from_terminal() const;
  /// Polls readable once one has come.
  [[nodiscard]] int fd() const { return wakeup_.get(); }

  /// Has the second signal kill this process too.
  void take_along(int pid);

 private:
  sys::Fd wakeup_;
  sys::Fd companion_;
  struct sigaction old_interrupt_ {};
  struct sigaction old_terminate_ {};
};

}  // namespace perfhook::cli
