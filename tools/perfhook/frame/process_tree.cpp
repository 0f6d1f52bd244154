#include "frame/process_tree.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>
#include <memory>
#include <string>

namespace perfhook::cli {
namespace {

constexpr int decimal = 10;

// 0 if it has gone. The name before the parent's id may hold anything, brackets included.
int parent_of(int pid) {
  const std::string path = "/proc/" + std::to_string(pid) + "/stat";
  const Descriptor file{open(path.c_str(), O_RDONLY | O_CLOEXEC)};
  std::array<char, 256> line{};
  if (read(file.get(), line.data(), line.size() - 1) <= 0) return 0;
  const size_t name_end = std::string_view(line.data()).rfind(')');
  if (name_end == std::string_view::npos) return 0;
  return static_cast<int>(std::strtol(&line.at(name_end + sizeof ") S"), nullptr, decimal));
}

// A /proc mounted for another pid namespace gives the same numbers to other processes.
bool proc_shows_our_namespace() {
  std::array<char, 16> self{};
  return readlink("/proc/self", self.data(), self.size() - 1) > 0 &&
         self.data() == std::to_string(getpid());
}

bool ends_within(const Descriptor& process, std::chrono::milliseconds time) {
  pollfd ended{process.get(), POLLIN, 0};
  return poll(&ended, 1, static_cast<int>(std::max<int64_t>(time.count(), 0))) > 0;
}

}  // namespace

Descriptor open_process(int pid) {
  return Descriptor{static_cast<int>(syscall(SYS_pidfd_open, pid, 0))};
}

void signal_process(int pidfd, int number) {
  syscall(SYS_pidfd_send_signal, pidfd, number, nullptr, 0);
}

ProcessTree::ProcessTree(int root) {
  if (Descriptor process = open_process(root)) members_.emplace(root, std::move(process));
}

bool ProcessTree::stop_new_children() {
  const std::unique_ptr<DIR, int (*)(DIR*)> proc{opendir("/proc"), closedir};
  if (!proc || !proc_shows_our_namespace()) return false;
  const auto is_living_member = [&](int pid) {
    const auto member = members_.find(pid);
    return member != members_.end() && !ends_within(member->second, {});
  };
  bool found = false;
  while (const dirent* entry = readdir(proc.get())) {
    const auto pid = static_cast<int>(std::strtol(entry->d_name, nullptr, decimal));
    if (pid <= 0 || members_.contains(pid) || !is_living_member(parent_of(pid))) continue;
    // Asked again once it is held, in case the number has passed to a stranger.
    Descriptor process = open_process(pid);
    if (!process || !is_living_member(parent_of(pid))) continue;
    signal_process(process.get(), SIGSTOP);
    members_.emplace(pid, std::move(process));
    found = true;
  }
  return found;
}

// A process with a signal pending cannot complete a fork, so stopping each one as it is found
// leaves no child to slip between the search and the signal.
void ProcessTree::signal(int number) {
  constexpr int most_searches = 100;
  const auto signal_all = [&](int each) {
    for (const auto& [pid, process] : members_) signal_process(process.get(), each);
  };
  signal_all(SIGSTOP);
  for (int search = 0; search < most_searches && stop_new_children(); ++search) continue;
  signal_all(number);
  signal_all(SIGCONT);
}

bool ProcessTree::await_end(std::chrono::milliseconds patience) {
  using Clock = std::chrono::steady_clock;
  const auto deadline = Clock::now() + patience;
  while (!members_.empty()) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
    if (ends_within(members_.begin()->second, left)) {
      members_.erase(members_.begin());
    } else if (left.count() <= 0) {
      return false;
    }
  }
  return true;
}

}  // namespace perfhook::cli
