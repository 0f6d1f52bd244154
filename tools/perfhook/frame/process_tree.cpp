#include "frame/process_tree.hpp"

#include <poll.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <perfhook/error.hpp>

#include <algorithm>
#include <csignal>

#include "sys/tasks.hpp"

namespace perfhook::cli {
namespace {

bool ends_within(const sys::Fd& process, std::chrono::milliseconds time) {
  pollfd ended{process.get(), POLLIN, 0};
  return poll(&ended, 1, static_cast<int>(std::max<int64_t>(time.count(), 0))) > 0;
}

}  // namespace

void signal_process(int pidfd, int number) {
  syscall(SYS_pidfd_send_signal, pidfd, number, nullptr, 0);
}

ProcessTree::ProcessTree(int root) {
  if (sys::Fd process = sys::open_pidfd(root)) members_.emplace(root, std::move(process));
}

bool ProcessTree::stop_new_children() {
  if (!sys::proc_shows_our_pid_namespace()) return false;
  const auto is_living_member = [&](int pid) {
    const auto member = members_.find(pid);
    return member != members_.end() && !ends_within(member->second, {});
  };
  bool found = false;
  for (const int pid : sys::all_processes()) {
    if (members_.contains(pid) || !is_living_member(sys::parent_of(pid))) continue;
    // Asked again once it is held, in case the number has passed to a stranger.
    sys::Fd process = sys::open_pidfd(pid);
    if (!process || !is_living_member(sys::parent_of(pid))) continue;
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
  try {
    for (int search = 0; search < most_searches && stop_new_children(); ++search) continue;
  } catch (const Error&) {
    // Out of descriptors. Those found so far must not stay stopped.
  }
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
