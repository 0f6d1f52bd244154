#include "frame/stream_write.hpp"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <ctime>
#include <utility>

#include "frame/signal_block.hpp"
#include "frame/waiting.hpp"

namespace perfhook::cli {
namespace {

constexpr std::chrono::milliseconds time_between_nudges{100};
constexpr std::chrono::seconds longest_stall{2};
// It is ignored by default, so a handler that does nothing changes nothing else.
constexpr int nudge_signal = SIGURG;

struct StallState {
  std::function<Hurry()> attend;
  std::atomic<Hurry> hurry = Hurry::none;
};

StallState& stall_state() {
  static StallState state;
  return state;
}

// Interrupts this thread's blocked write now and then. O_NONBLOCK would do, but it would also
// change the stream for the launched command and the shell, which share it.
class Nudges {
 public:
  Nudges() {
    if (!stall_state().attend && stall_state().hurry == Hurry::none) return;
    sigevent event{};
    event.sigev_notify = SIGEV_THREAD_ID;
    event.sigev_signo = nudge_signal;
    event._sigev_un._tid = gettid();
    is_running_ = timer_create(CLOCK_MONOTONIC, &event, &timer_) == 0;
    const timespec period{0, std::chrono::nanoseconds{time_between_nudges}.count()};
    const itimerspec setting{period, period};
    if (is_running_) timer_settime(timer_, 0, &setting, nullptr);
  }
  Nudges(const Nudges&) = delete;
  Nudges& operator=(const Nudges&) = delete;
  ~Nudges() {
    if (is_running_) timer_delete(timer_);
  }

 private:
  timer_t timer_{};
  bool is_running_ = false;
};

bool is_in_a_hurry(int fd) {
  StallState& state = stall_state();
  if (state.attend) {
    // A nudge must not interrupt the calls that this makes.
    const SignalBlock no_nudges{nudge_signal};
    state.hurry = state.attend();
  }
  return state.hurry == Hurry::always ||
         (state.hurry == Hurry::except_terminals && isatty(fd) == 0);
}

// What fits in the pipe still reaches a pager, in order, after this program has gone. Without
// CAP_SYS_RESOURCE the kernel stops at fs.pipe-max-size.
void enlarge_if_pipe(int fd) {
  constexpr int largest = 16 << 20;
  const int size = fcntl(fd, F_GETPIPE_SZ);
  if (size > 0 && size < largest) fcntl(fd, F_SETPIPE_SZ, 2 * size);
}

}  // namespace

int write_whole(int fd, std::string_view& bytes) {
  // A closed pipe and a file size limit kill the writer by default. Blocking their signals, unlike
  // ignoring them, leaves nothing for a launched command to inherit.
  const SignalBlock fatal_signals{SIGPIPE, SIGXFSZ};
  const Nudges nudges;
  Clock::time_point waiting_since = Clock::now();
  int errnum = 0;
  while (!bytes.empty()) {
    const ssize_t written = write(fd, bytes.data(), bytes.size());
    if (written >= 0) {
      bytes.remove_prefix(static_cast<size_t>(written));
      if (bytes.empty()) break;
    } else if (errno == EAGAIN) {
      pollfd writable{fd, POLLOUT, 0};
      poll(&writable, 1, time_between_nudges.count());
    } else if (errno != EINTR) {
      errnum = errno;
      break;
    }

    const bool must_hurry = is_in_a_hurry(fd);
    if (must_hurry) enlarge_if_pipe(fd);
    if (written > 0 || !must_hurry) waiting_since = Clock::now();
    if (Clock::now() - waiting_since >= longest_stall) return ETIMEDOUT;
  }
  if (errnum != 0) fatal_signals.discard_pending();
  return errnum;
}

StallWatch::StallWatch(std::function<Hurry()> attend) {
  struct sigaction interrupt {};
  interrupt.sa_handler = [](int) {};
  sigaction(nudge_signal, &interrupt, nullptr);
  sigaddset(&interrupt.sa_mask, nudge_signal);
  pthread_sigmask(SIG_UNBLOCK, &interrupt.sa_mask, nullptr);
  stall_state().attend = std::move(attend);
}

StallWatch::~StallWatch() { stall_state().hurry = std::exchange(stall_state().attend, {})(); }

}  // namespace perfhook::cli
