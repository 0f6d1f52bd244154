#include "perf/sampler/thread_follower.hpp"

#include <perfhook/error.hpp>

#include <algorithm>

#include "base/text.hpp"
#include "perf/sampler/sample_attr.hpp"

namespace perfhook::detail {

ThreadFollower::ThreadFollower(sys::Poller& poller, const Target& target)
    : rings_(poller, {.preferred_size = size_t{64} << 10}) {
  const EventRequest request =
      rings_.serve({.event = events::dummy().user_only(), .configure = [](perf_event_attr& attr) {
                      ask_for_identity(attr);
                      ask_for_records(attr, {.task = true});
                    }});
  // A task may be born on any CPU and then move to those of the target.
  const Target process = Target::process(target.id());
  rings_.within_budget([&] {
    forks_.emplace(std::vector{request}, target.starts_at_exec() ? process.from_exec() : process,
                   EventSetOptions{.per_cpu = true});
  });
  forks_->enable();
}

void ThreadFollower::catch_up(EventSet& group) {
  struct Change {
    uint64_t time;
    int tid;
    bool started;
  };
  std::vector<Change> changes;
  rings_.drain([&](const Record& record) {
    if (const auto task = record.fork()) changes.push_back({record.time(), task->tid(), true});
    if (const auto task = record.exit()) changes.push_back({record.time(), task->tid(), false});
  });
  std::sort(changes.begin(), changes.end(),
            [](const Change& a, const Change& b) { return a.time < b.time; });
  for (const Change& change : changes) {
    if (!change.started) {
      group.retire_thread(change.tid);
      continue;
    }
    try {
      group.add_thread(change.tid);
    } catch (const Error& error) {
      if (refused_++ == 0) first_refusal_ = concat(error.what(), "; ", error.hint());
    }
  }
}

std::vector<std::string> ThreadFollower::notes() {
  std::vector<std::string> notes{
      "This kernel cannot pass a sampled group on to new tasks (Linux 6.12 can), so it is opened "
      "on each one once its fork has been seen: their first moments are missed."};
  if (refused_ > 0) {
    notes.push_back(concat(refused_, " new tasks were not sampled: ", first_refusal_, "."));
  }
  if (rings_.loss().ring_lost() != 0) {
    notes.emplace_back("Tasks started faster than their forks were read, so some may be missed.");
  }
  return notes;
}

}  // namespace perfhook::detail
