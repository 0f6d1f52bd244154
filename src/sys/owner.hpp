#pragma once

#include <sys/types.h>

#include <atomic>
#include <cstdint>

namespace perfhook::sys {

/// Remembers which process made a handle. A forked child gets a copy of every handle, and shares
/// the events, maps and probes behind them. So only the process that made a handle switches it off,
/// and it must do so itself: closing a descriptor stops nothing while a child has a copy.
///
///     ~Probe() { if (owner_.may_switch()) switch_off(); }
///     void Probe::disable() { owner_.require("Probe"); switch_off(); }
///     sys::Owner owner_;
///
/// It tells processes apart even where a child has its parent's pid, in a new pid namespace. The
/// two tests make no system call, and are safe in a signal handler.
class Owner {
 public:
  /// The calling process.
  Owner() noexcept;

  /// For what a fork does not pass on, such as timers, children and the mappings of perf events.
  [[nodiscard]] bool is_this_process() const noexcept {
    return marks_ != nullptr ? marks_->own.load(std::memory_order_relaxed) == mark_ : has_my_pid();
  }
  /// Whether this process is the owner, or has taken over from it in require().
  [[nodiscard]] bool may_switch() const noexcept {
    return is_this_process() ||
           (marks_ != nullptr && marks_->inherited.load(std::memory_order_relaxed) == mark_);
  }
  /// Call it before switching a `handle` on or off at the user's request. In a forked child it
  /// throws, unless the owner has exited, as after daemon(3). The child then takes over.
  void require(const char* handle) const {
    if (!may_switch()) take_over(handle);
  }
  /// Throws in every forked child.
  void require_this_process(const char* handle) const;

 private:
  /// Lives on a page that every kind of fork zeroes.
  struct Marks {
    std::atomic<uint64_t> own;
    std::atomic<uint64_t> inherited;
    std::atomic<uint64_t> pid_namespace;
  };

  static Marks* map_marks() noexcept;
  [[nodiscard]] bool has_my_pid() const noexcept;
  [[nodiscard]] bool has_exited() const;
  void take_over(const char* handle) const;

  Marks* marks_;  ///< Null if the kernel refused the page, which leaves only the pid to go by.
  uint64_t mark_ = 0;
  uint64_t pid_namespace_ = 0;
  pid_t pid_;
};

}  // namespace perfhook::sys
