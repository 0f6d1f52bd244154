#pragma once

#include <chrono>
#include <cstddef>

#include "sys/fd.hpp"
#include "sys/owner.hpp"

namespace perfhook::sys {

/// One descriptor that polls readable when any of several does.
class Poller {
 public:
  Poller();

  void add(int fd);
  /// Does nothing if `fd` is not watched, or in a forked child, which shares its parent's list.
  void remove(int fd) noexcept;
  [[nodiscard]] int fd() const noexcept { return epoll_.get(); }

  /// Calls `drain` until it gives a count above 0, and sleeps in between until a descriptor is
  /// ready. It gives up after `timeout`, unless that is negative, and at a signal or a hang-up.
  template <class Drain>
  size_t wait_and_drain(std::chrono::milliseconds timeout, Drain&& drain) {
    const auto start = std::chrono::steady_clock::now();
    // A perf ring reports a wakeup only once, perhaps to the caller's own poll(2), so the first
    // look must not wait for one.
    bool may_wait = wait(std::chrono::milliseconds{0}) && timeout.count() != 0;
    while (true) {
      const size_t count = drain();
      const auto spent =
          std::chrono::floor<std::chrono::milliseconds>(std::chrono::steady_clock::now() - start);
      if (count > 0 || !may_wait || (timeout.count() > 0 && spent >= timeout)) return count;
      may_wait = wait(timeout.count() < 0 ? timeout : timeout - spent);
    }
  }

 private:
  /// False after a signal or a hang-up. What has hung up would stay ready, so it is removed.
  bool wait(std::chrono::milliseconds timeout);

  Owner owner_;
  Fd epoll_;
};

}  // namespace perfhook::sys
