#include "frame/process_tree.hpp"

#include <poll.h>
#include <sched.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <functional>

#include "frame/signal_block.hpp"
#include "sys/tasks.hpp"

namespace perfhook::cli {
namespace {

bool has_exited(const sys::Fd& process) {
  pollfd ended{process.get(), POLLIN, 0};
  return poll(&ended, 1, 0) > 0;
}

// Runs `step` to its end even if this process is sent SIGKILL meanwhile. It runs in a second
// process that shares our memory and descriptors, while this one waits as it would for vfork.
void run_to_the_end(std::function<void()> step) {
  const SignalBlock every_signal;
  alignas(16) std::array<std::byte, 256 << 10>
      stack;  // NOLINT(*-member-init): only the child's frames touch it
  const auto run = [](void* function) {
    (*static_cast<std::function<void()>*>(function))();
    return 0;
  };
  const int child =
      clone(run, stack.data() + stack.size(), CLONE_VM | CLONE_FILES | CLONE_VFORK, &step);
  if (child < 0) return step();
  waitpid(child, nullptr, __WALL);
}

}  // namespace

void signal_process(int pidfd, int number) {
  syscall(SYS_pidfd_send_signal, pidfd, number, nullptr, 0);
}

ProcessTree::ProcessTree(int root) {
  if (sys::Fd process = sys::open_pidfd(root)) members_.emplace(root, std::move(process));
}

bool ProcessTree::stop_new_children(std::optional<int> process_group) {
  if (!sys::proc_shows_our_pid_namespace()) return false;
  const auto is_living_member = [&](int pid) {
    const auto member = members_.find(pid);
    return member != members_.end() && !has_exited(member->second);
  };
  bool found = false;
  for (const int pid : sys::all_processes()) {
    if (members_.contains(pid) || !is_living_member(sys::parent_of(pid))) continue;
    if (process_group && getpgid(pid) != *process_group) continue;
    // Asked again once it is held, in case the number has passed to a stranger.
    sys::Fd process = sys::open_pidfd(pid);
    if (!process || !is_living_member(sys::parent_of(pid))) continue;
    signal_process(members_.emplace(pid, std::move(process)).first->second.get(), SIGSTOP);
    found = true;
  }
  return found;
}

// A process with a signal pending cannot complete a fork, so stopping each one as it is found
// leaves no child to slip between the search and the signal.
void ProcessTree::signal(int number, std::optional<int> process_group) {
  constexpr int most_searches = 100;
  const auto signal_all = [&](int each) {
    for (const auto& [pid, process] : members_) signal_process(process.get(), each);
  };
  run_to_the_end([&] {
    signal_all(SIGSTOP);
    try {
      for (int i = 0; i < most_searches && stop_new_children(process_group); ++i) continue;
    } catch (const std::exception&) {
      // Out of descriptors or memory. Those found so far must not stay stopped.
    }
    signal_all(number);
    signal_all(SIGCONT);
  });
}

bool ProcessTree::has_ended() {
  while (!members_.empty() && has_exited(members_.begin()->second)) {
    members_.erase(members_.begin());
  }
  return members_.empty();
}

}  // namespace perfhook::cli
