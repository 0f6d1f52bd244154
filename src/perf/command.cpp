#include <perfhook/command.hpp>

#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>

#include "base/text.hpp"
#include "sys/failure.hpp"
#include "sys/tasks.hpp"

namespace perfhook {
namespace {

using detail::quote;

bool is_runnable(const std::string& path) {
  struct stat status {};
  return ::stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode) &&
         ::access(path.c_str(), X_OK) == 0;
}

std::string find_program(const std::string& name) {
  if (name.find('/') != std::string::npos) {
    if (is_runnable(name)) return name;
    if (::access(name.c_str(), F_OK) != 0) throw sys::failure(errno, "cannot run " + quote(name));
    throw Error(ErrorKind::invalid_argument, "cannot run " + quote(name) + ": it is not executable",
                "name a program, or allow it to run with 'chmod +x'");
  }
  const char* path = std::getenv("PATH");
  for (const std::string_view folder :
       detail::split(path != nullptr ? path : "/bin:/usr/bin", ':')) {
    std::string candidate = detail::concat(folder.empty() ? "." : folder, '/', name);
    if (is_runnable(candidate)) return candidate;
  }
  throw Error(ErrorKind::not_found, "cannot run " + quote(name) + ": it is not in PATH",
              "check its name, or give its path, as in './app'");
}

template <class Call>
auto despite_signals(Call call) {
  auto result = call();
  while (result < 0 && errno == EINTR) result = call();
  return result;
}

// Runs in the forked child, where the caller's other threads may hold any lock.
[[noreturn]] void exec_when_told(int socket, const char* program, char* const* argv) {
  char go = 0;
  if (despite_signals([&] { return ::read(socket, &go, 1); }) == 1) {
    sigset_t none;
    ::sigemptyset(&none);
    ::sigprocmask(SIG_SETMASK, &none, nullptr);
    // Unlike execv, this hands a script without a "#!" line to the shell.
    ::execvp(program, argv);
    const int errnum = errno;
    ::send(socket, &errnum, sizeof errnum, MSG_NOSIGNAL);
  }
  ::_exit(127);
}

}  // namespace

struct Command::Impl {
  Impl() = default;
  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;
  ~Impl() {
    if (pid <= 0 || status) return;
    ::kill(pid, SIGKILL);
    despite_signals([&] { return ::waitpid(pid, nullptr, 0); });
  }

  void reap(int flags) {
    if (status) return;
    int raw = 0;
    const int reaped = despite_signals([&] { return ::waitpid(pid, &raw, flags); });
    if (reaped < 0) {
      // Someone else has reaped it, so its pid is no longer ours to kill.
      status = 127;
      throw sys::failure(errno, "cannot wait for " + quote(name), "do not ignore SIGCHLD");
    }
    if (reaped > 0) status = WIFEXITED(raw) ? WEXITSTATUS(raw) : 128 + WTERMSIG(raw);
  }

  std::string name;
  int pid = -1;
  sys::Fd hold;
  sys::Fd pidfd;
  std::optional<int> status;
};

Command::Command(const std::vector<std::string>& arguments) : impl_(std::make_unique<Impl>()) {
  if (arguments.empty()) {
    throw Error(ErrorKind::invalid_argument, "the command is empty", "name a program to run");
  }
  impl_->name = arguments.front();
  const std::string program = find_program(impl_->name);
  std::vector<char*> argv;
  argv.reserve(arguments.size() + 1);
  for (const std::string& argument : arguments) argv.push_back(const_cast<char*>(argument.c_str()));
  argv.push_back(nullptr);

  const std::string attempt = "cannot launch " + quote(impl_->name);
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    throw sys::failure(errno, attempt);
  }
  impl_->hold = sys::Fd{ends[0]};
  const sys::Fd childs_end{ends[1]};
  impl_->pid = ::fork();
  if (impl_->pid < 0) throw sys::failure(errno, attempt, "raise the process limit: 'ulimit -u'");
  if (impl_->pid == 0) {
    ::close(ends[0]);
    exec_when_told(ends[1], program.c_str(), argv.data());
  }
  impl_->pidfd = sys::open_pidfd(impl_->pid);
  if (!impl_->pidfd) throw sys::failure(errno, attempt);
}

Command::Command(Command&&) noexcept = default;
Command& Command::operator=(Command&&) noexcept = default;
Command::~Command() = default;

int Command::pid() const noexcept { return impl_->pid; }

Target Command::target() const { return Target::process(impl_->pid).from_exec(); }

void Command::start() {
  const sys::Fd hold = std::move(impl_->hold);
  if (!hold) return;
  // If it was killed while held, its status says so.
  if (::send(hold.get(), "", 1, MSG_NOSIGNAL) != 1) return;
  int errnum = 0;
  if (despite_signals([&] { return ::read(hold.get(), &errnum, sizeof errnum); }) > 0) {
    impl_->reap(0);
    throw sys::failure(errnum, "cannot run " + quote(impl_->name),
                       errnum == ENOENT ? "its interpreter or dynamic loader is missing" : "");
  }
}

void Command::signal(int number) {
  if (!impl_->status && ::kill(impl_->pid, number) != 0) {
    throw sys::failure(errno, "cannot signal " + quote(impl_->name));
  }
}

std::optional<int> Command::status() {
  impl_->reap(WNOHANG);
  return impl_->status;
}

int Command::wait() {
  start();
  impl_->reap(0);
  return impl_->status.value_or(0);
}

int Command::fd() const noexcept { return impl_->pidfd.get(); }

}  // namespace perfhook
