#pragma once

#include <string>
#include <vector>

#include "perf/event_set.hpp"
#include "perf/sampler/task_notices.hpp"

namespace perfhook::detail {

/// Does by hand what `inherit` does, for a group that the kernel cannot pass on to new tasks. It
/// has rings of its own, so that neither a pause nor a flood of samples hides a fork.
class ThreadFollower {
 public:
  /// Make it before the group, so that no task falls between them.
  ThreadFollower(sys::Poller& poller, const Target& target);

  /// Opens `group` on the tasks that have started, and closes it on those that have ended.
  void catch_up(EventSet& group);
  void refresh() { forks_.refresh(); }
  [[nodiscard]] std::vector<std::string> notes();

 private:
  TaskNotices forks_;
  uint64_t refused_ = 0;
  std::string first_refusal_;
};

}  // namespace perfhook::detail
