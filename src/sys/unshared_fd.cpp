#include "sys/unshared_fd.hpp"

#include <pthread.h>

#include <cerrno>
#include <mutex>
#include <set>

#include "sys/failure.hpp"
#include "sys/fd_passing.hpp"
#include "sys/owner.hpp"

namespace perfhook::sys {

struct UnsharedFd::State {
  /// Those that the next fork must hide. The lock also guards their descriptors.
  struct Exposed {
    std::mutex lock;
    std::set<State*> states;
  };

  // Never destroyed, since a link may belong to a static object that is older.
  static Exposed& exposed() {
    static auto* const all = [] {
      const auto unlock = [] { exposed().lock.unlock(); };
      ::pthread_atfork(&before_fork, unlock, unlock);
      return new Exposed;
    }();
    return *all;
  }

  static void before_fork() {
    const int callers_errno = errno;
    exposed().lock.lock();
    std::erase_if(exposed().states, [](State* state) { return state->hide(); });
    errno = callers_errno;
  }

  // If the kernel refuses, the child gets an ordinary copy.
  bool hide() noexcept {
    auto ends = open_socket_pair();
    if (!ends || !send_fd(ends->first.get(), file.get())) return false;
    socket = std::move(ends->second);
    file = {};
    return true;
  }

  [[nodiscard]] Fd peek() const noexcept { return receive_fd(socket.get(), /*peek=*/true); }

  Fd file;
  Fd socket;
  Owner owner;
};

UnsharedFd::UnsharedFd(Fd file) : state_(new State{std::move(file)}) {
  const std::scoped_lock hold{State::exposed().lock};
  State::exposed().states.insert(state_.get());
}

void UnsharedFd::Close::operator()(State* state) const noexcept {
  const std::unique_ptr<State> closed{state};
  {
    const std::scoped_lock hold{State::exposed().lock};
    State::exposed().states.erase(state);
  }
  if (!state->socket || !state->owner.may_switch()) return;
  const int callers_errno = errno;
  // The message is gone even if its descriptor cannot be received.
  receive_fd(state->socket.get());
  errno = callers_errno;
}

void UnsharedFd::lend(const std::function<void(int)>& use) const {
  const std::scoped_lock hold{State::exposed().lock};
  use(state_->file ? state_->file.get() : state_->peek().get());
}

int UnsharedFd::share() const {
  const std::scoped_lock hold{State::exposed().lock};
  State::exposed().states.erase(state_.get());
  if (!state_->file) state_->file = state_->peek();
  if (!state_->file) throw failure(errno, "cannot get the descriptor of a probe");
  return state_->file.get();
}

}  // namespace perfhook::sys
