#include "support/process.hpp"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <filesystem>
#include <stdexcept>

#include "base/text.hpp"
#include "sys/failure.hpp"

namespace perfhook::test {
namespace {

constexpr int patience_ms = 120'000;

struct Pipe {
  Pipe() {
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) throw sys::failure(errno, "cannot make a pipe");
    reader = sys::Fd{ends[0]};
    writer = sys::Fd{ends[1]};
  }
  sys::Fd reader;
  sys::Fd writer;
};

void take(sys::Fd& from, std::string& text) {
  std::array<char, 65536> chunk{};
  const ssize_t size = read(from.get(), chunk.data(), chunk.size());
  if (size > 0) text.append(chunk.data(), static_cast<size_t>(size));
  if (size == 0) from = {};
}

}  // namespace

std::string asset(std::string_view name) {
  static const auto folder = std::filesystem::read_symlink("/proc/self/exe").parent_path();
  return folder / name;
}

Arguments workload(std::string_view steps) {
  Arguments arguments{asset("workload")};
  for (const std::string_view word : detail::split(steps, ' ')) {
    if (!word.empty()) arguments.emplace_back(word);
  }
  return arguments;
}

Arguments operator+(Arguments first, const Arguments& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Process::Process(const Arguments& arguments) {
  Pipe in;
  Pipe out;
  Pipe err;
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, in.reader.get(), STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, out.writer.get(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, err.writer.get(), STDERR_FILENO);

  sigset_t every_signal;
  sigfillset(&every_signal);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigdefault(&attributes, &every_signal);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGDEF);

  std::vector<char*> argv;
  for (const std::string& argument : arguments) argv.push_back(const_cast<char*>(argument.c_str()));
  argv.push_back(nullptr);
  const int errnum = posix_spawnp(&pid_, argv[0], &actions, &attributes, argv.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  posix_spawnattr_destroy(&attributes);
  if (errnum != 0) throw sys::failure(errnum, "cannot start " + arguments[0]);

  in_ = std::move(in.writer);
  out_ = std::move(out.reader);
  err_ = std::move(err.reader);
}

Process::~Process() {
  if (reaped_) return;
  kill(-pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

void Process::resume(size_t waits) {
  const std::string bytes(waits, '\n');
  if (write(in_.get(), bytes.data(), waits) < 0) throw sys::failure(errno, "cannot resume");
}

bool Process::read_more() {
  if (!out_ && !err_) return false;
  std::array<pollfd, 2> streams{{{out_.get(), POLLIN, 0}, {err_.get(), POLLIN, 0}}};
  if (poll(streams.data(), streams.size(), patience_ms) == 0) {
    throw std::runtime_error("the child fell silent after:\n" + seen_.out + seen_.err);
  }
  if (streams[0].revents != 0) take(out_, seen_.out);
  if (streams[1].revents != 0) take(err_, seen_.err);
  return true;
}

std::string Process::read_line() {
  while (seen_.out.find('\n') == std::string::npos) {
    if (!read_more()) throw std::runtime_error("the child ended without a line:\n" + seen_.err);
  }
  std::string line = seen_.out.substr(0, seen_.out.find('\n'));
  seen_.out.erase(0, line.size() + 1);
  return line;
}

std::string Process::await_error_text(std::string_view text) {
  while (seen_.err.find(text) == std::string::npos) {
    if (!read_more()) throw std::runtime_error("the child ended early:\n" + seen_.err);
  }
  return seen_.err;
}

Outcome Process::finish() {
  in_ = {};
  while (read_more()) continue;
  int status = 0;
  while (waitpid(pid_, &status, 0) < 0 && errno == EINTR) continue;
  reaped_ = true;
  seen_.status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  return seen_;
}

}  // namespace perfhook::test
