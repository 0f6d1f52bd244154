#include "perf/sampler/thread_follower.hpp"

#include <perfhook/error.hpp>

#include "base/text.hpp"

namespace perfhook::detail {

ThreadFollower::ThreadFollower(sys::Poller& poller, const Target& target)
    : forks_(target, {.wake = TaskNoticeOptions::Wake::promptly, .ring_size = size_t{64} << 10}) {
  poller.add(forks_.fd());
}

void ThreadFollower::catch_up(EventSet& group) {
  for (const TaskNotice& notice : forks_.take()) {
    if (notice.kind == TaskNotice::Kind::exit) {
      group.retire_thread(notice.tid);
      continue;
    }
    try {
      group.add_thread(notice.tid);
    } catch (const Error& error) {
      if (refused_++ == 0) first_refusal_ = formatted("{}; {}", error.what(), error.hint());
    }
  }
}

std::vector<std::string> ThreadFollower::notes() {
  std::vector<std::string> notes{
      "This kernel cannot pass a sampled group on to new tasks (Linux 6.12 can), so it is opened "
      "on each one once its fork has been seen: their first moments are missed."};
  if (refused_ > 0) {
    notes.push_back(
        formatted("At least {} new tasks were not sampled: {}.", refused_, first_refusal_));
  }
  if (forks_.loss().ring_lost() != 0) {
    notes.emplace_back("Tasks started faster than their forks were read, so some may be missed.");
  }
  return notes;
}

}  // namespace perfhook::detail
