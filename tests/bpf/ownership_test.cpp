#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <perfhook/bpf.hpp>
#include <perfhook/perfhook.hpp>

#include <csignal>

#include "bpf/object/access.hpp"
#include "bpf/probe_counts.hpp"
#include "support/child.hpp"
#include "support/work.h"

namespace perfhook::test {
namespace {

/// A forked child that does nothing but hold copies of this process's descriptors.
class IdleChild {
 public:
  IdleChild() : pid_(fork()) {
    while (pid_ == 0) pause();
  }
  IdleChild(const IdleChild&) = delete;
  IdleChild& operator=(const IdleChild&) = delete;
  ~IdleChild() {
    kill(pid_, SIGKILL);
    waitpid(pid_, nullptr, 0);
  }

 private:
  pid_t pid_;
};

bpf::Attachment on_own_getppid(const ProbeCounts& counts) {
  return counts.attach("rawtracepoint:sys_enter", Target::thread(gettid()));
}

TEST(OwnershipLive, ADroppedOrReplacedProbeStopsThoughAChildLives) {
  const ProbeCounts counts{"on_raw_getppid"};
  std::optional attached{on_own_getppid(counts)};
  static_cast<void>(attached->fds());
  const IdleChild child;
  *attached = on_own_getppid(counts);
  const Command held{workload("exit 0")};
  call_getppid(20);
  attached.reset();
  call_getppid(20);
  EXPECT_EQ(counts.hits(), 20);
}

TEST(OwnershipLive, ADroppedUprobeLeavesTheCodeThoughAChildLives) {
  Process target{{asset("every_hook")}};
  target.read_line();
  const ProbeCounts counts{"on_entry"};
  std::optional attached{counts.attach("uprobe:" + asset("every_hook") + ":hooked_function",
                                       Target::process(target.pid()))};
  const IdleChild child;
  attached.reset();
  target.resume();
  EXPECT_EQ(target.read_line(), "done");
  EXPECT_EQ(counts.hits(), 0);
}

TEST(OwnershipLive, ACountersProgramStopsThoughAChildLives) {
  // The program runs for every task.
  REQUIRE_FEATURE("guest");
  const ProbeCounts counts{"on_record"};
  std::optional<Counter> counter{std::in_place,
                                 events::tracepoint("syscalls", "sys_enter_getitimer")};
  counter->attach_bpf(bpf::detail::find_handler(counts.object, "on_record").fd);
  const IdleChild child;
  syscall(SYS_getitimer, 0, nullptr);
  counter.reset();
  syscall(SYS_getitimer, 0, nullptr);
  EXPECT_EQ(counts.hits(), 1);
}

TEST(OwnershipLive, AChildCanNeitherSwitchNorSplitAGroup) {
  const ProbeCounts first{"on_overflow"};
  const ProbeCounts second{"on_overflow"};
  auto faults = bpf::PerfEvent{}.event(events::page_faults()).sample_period(1).tid(gettid());
  std::optional leader{faults.attach(first.object)};
  std::optional follower{faults.group(*leader).attach(second.object)};
  Counter counter{events::page_faults()};
  counter.enable();
  in_child([&] {
    EXPECT_ERROR(leader->disable(), invalid_argument, "belongs to the parent process", "fork()");
    EXPECT_ERROR(counter.disable(), invalid_argument, "belongs to the parent process");
    leader.reset();
    follower.reset();
  });
  // The fork has write-protected every page, so there are a few other faults. Looking a variable up
  // allocates, which would add many more under AddressSanitizer.
  const auto first_hits = first.object.global<uint64_t>("hits");
  const auto second_hits = second.object.global<uint64_t>("hits");
  counter.reset();
  const std::pair before{first_hits.get(), second_hits.get()};
  touch_pages(1000);
  const std::pair after{first_hits.get(), second_hits.get()};
  EXPECT_GE(counter.read().raw(), 1000);
  EXPECT_NEAR(static_cast<double>(after.first - before.first), 1010, 10);
  EXPECT_NEAR(static_cast<double>(after.second - before.second), 1010, 10);
}

TEST(OwnershipLive, ADaemonTakesOverFromItsParent) {
  in_child([] {
    ASSERT_EQ(prctl(PR_SET_CHILD_SUBREAPER, 1), 0);
    const pid_t reaper = getpid();
    in_child([&] {
      const ProbeCounts counts{"on_raw_getppid"};
      auto attached = counts.attach("rawtracepoint:sys_enter", Target::process(reaper));
      if (fork() != 0) _exit(0);
      call_getppid(5);
      attached.disable();
      call_getppid(5);
      EXPECT_EQ(counts.hits(), 5);
    });
    int status = -1;
    wait(&status);
    EXPECT_EQ(status, 0);
  });
}

TEST(OwnershipLive, AChildLeavesItsParentsCommandAndWakeupsAlone) {
  std::optional<Command> command{std::in_place, workload("exit 7")};
  std::optional<Sampler> sampler{std::in_place, events::page_faults(), Rate::period(1),
                                 SamplerOptions{.ring_size = 4096}};
  in_child([&] {
    EXPECT_ERROR(command->start(), invalid_argument, "belongs to the parent process");
    EXPECT_ERROR(sampler->poll({}, [](const Sample&) {}), invalid_argument, "parent process");
    command.reset();
    sampler.reset();
  });
  EXPECT_EQ(command->wait(), 7);
  sampler->enable();
  touch_pages(200);
  pollfd samples{sampler->fd(), POLLIN, 0};
  EXPECT_EQ(poll(&samples, 1, 60'000), 1);
}

}  // namespace
}  // namespace perfhook::test
