#pragma once

#include <functional>
#include <iterator>
#include <memory>
#include <vector>

#include "sys/fd.hpp"

namespace perfhook::sys {

/// Keeps a file open so that its owner can close it for good, even while forked children live. It
/// is for what nothing but the last close switches off, such as a BPF link or a uprobe.
///
/// It is an ordinary descriptor until the process calls fork(). The file then becomes an unread
/// message in a socket. The child shares that socket, but the owner can discard the message.
class UnsharedFd {
 public:
  UnsharedFd() = default;
  UnsharedFd(Fd file);  // NOLINT(*-explicit-*)

  /// Calls `use` with the descriptor, or with -1 if a hidden one cannot be had. `use` must not
  /// fork, nor touch an UnsharedFd.
  void lend(const std::function<void(int)>& use) const;
  /// A descriptor that lives as long as this. Children that are forked from now on share it.
  [[nodiscard]] int share() const;
  explicit operator bool() const noexcept { return state_ != nullptr; }

 private:
  struct State;
  struct Close {
    void operator()(State* state) const noexcept;
  };

  std::unique_ptr<State, Close> state_;
};

inline std::vector<UnsharedFd> unshare_all(std::vector<Fd> files) {
  return {std::move_iterator{files.begin()}, std::move_iterator{files.end()}};
}

}  // namespace perfhook::sys
