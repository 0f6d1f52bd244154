#include "frame/stop_signals.hpp"

#include <perfhook/error.hpp>

#include <sys/eventfd.h>

#include <atomic>
#include <cerrno>
#include <chrono>

#include "frame/process_tree.hpp"
#include "sys/tasks.hpp"

namespace perfhook::cli {
namespace {

struct StopState {
  std::atomic<int> wakeup_fd;
  std::atomic<int> companion_fd;
  std::atomic<int> number;
  std::atomic<int> sender;
  std::atomic<bool> from_terminal;
  std::atomic<std::chrono::steady_clock::time_point> time;
};

StopState stop_state;  // NOLINT(*-avoid-non-const-global-variables): a handler has no other way in

// timeout(1) signals its child and then its own process group: one request, delivered twice. Only
// a parent in our group can do that.
bool is_echo(int number, const siginfo_t& info) {
  return number == stop_state.number && info.si_code == SI_USER &&
         info.si_pid == stop_state.sender && info.si_pid == getpgrp() &&
         std::chrono::steady_clock::now() - stop_state.time.load() < std::chrono::milliseconds(500);
}

void on_stop_signal(int number, siginfo_t* info, void* /*context*/) {
  const int saved_errno = errno;
  if (stop_state.number == 0) {
    stop_state.time = std::chrono::steady_clock::now();
    stop_state.sender = info->si_pid;
    stop_state.from_terminal = info->si_code == SI_KERNEL;
    stop_state.number = number;
    eventfd_write(stop_state.wakeup_fd, 1);
  } else if (!is_echo(number, *info)) {
    signal_process(stop_state.companion_fd, SIGKILL);
    _exit(128 + number);
  }
  errno = saved_errno;
}

}  // namespace

StopSignals::StopSignals() : wakeup_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  if (!wakeup_) {
    throw Error(ErrorKind::limit_reached, "cannot make a descriptor to wait for signals",
                "raise the limit on open files with 'ulimit -n'", errno);
  }
  stop_state.wakeup_fd = wakeup_.get();
  stop_state.companion_fd = -1;
  stop_state.number = 0;

  struct sigaction action {};
  action.sa_sigaction = on_stop_signal;
  action.sa_flags = SA_SIGINFO | SA_RESTART;
  sigemptyset(&action.sa_mask);
  sigaddset(&action.sa_mask, SIGINT);
  sigaddset(&action.sa_mask, SIGTERM);
  sigaction(SIGINT, &action, &old_interrupt_);
  sigaction(SIGTERM, &action, &old_terminate_);
  pthread_sigmask(SIG_UNBLOCK, &action.sa_mask, nullptr);
}

StopSignals::~StopSignals() {
  sigaction(SIGINT, &old_interrupt_, nullptr);
  sigaction(SIGTERM, &old_terminate_, nullptr);
}

// NOLINTBEGIN(*-convert-member-functions-to-static): they mean nothing without the object
int StopSignals::received() const { return stop_state.number; }

bool StopSignals::came_from_terminal() const { return received() != 0 && stop_state.from_terminal; }
// NOLINTEND(*-convert-member-functions-to-static)

void StopSignals::take_along(int pid) {
  companion_ = sys::open_pidfd(pid);
  stop_state.companion_fd = companion_.get();
}

}  // namespace perfhook::cli
