#pragma once

#include <csignal>
#include <initializer_list>

namespace perfhook::cli {

/// Holds signals back from this thread for a while.
class SignalBlock {
 public:
  /// Every signal that can be held back.
  SignalBlock() {
    sigfillset(&blocked_);
    pthread_sigmask(SIG_BLOCK, &blocked_, &before_);
  }
  explicit SignalBlock(std::initializer_list<int> numbers) {
    sigemptyset(&blocked_);
    for (const int number : numbers) sigaddset(&blocked_, number);
    pthread_sigmask(SIG_BLOCK, &blocked_, &before_);
  }
  SignalBlock(const SignalBlock&) = delete;
  SignalBlock& operator=(const SignalBlock&) = delete;
  ~SignalBlock() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

  void discard_pending() const {
    const timespec at_once{};
    while (sigtimedwait(&blocked_, nullptr, &at_once) > 0) continue;
  }

 private:
  sigset_t blocked_{};
  sigset_t before_{};
};

}  // namespace perfhook::cli
