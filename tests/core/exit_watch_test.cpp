#include <poll.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <perfhook/counter.hpp>
#include <perfhook/exit_watch.hpp>
#include <perfhook/sampler.hpp>

#include "support/child.hpp"
#include "support/expect.hpp"
#include "support/setgid_copy.hpp"
#include "sys/file.hpp"

namespace perfhook::test {
namespace {

void wait_until_ended(ExitWatch& watch) {
  while (!watch.ended()) {
    pollfd waiting{watch.fd(), POLLIN, 0};
    ASSERT_EQ(poll(&waiting, 1, 60'000), 1);
  }
}

// The target must start an orphan after one `wait`, which prints a line and ends after another.
void expect_to_outlast_the_first_process(ExitWatch& watch, Process& target) {
  target.resume();
  target.read_line();
  siginfo_t first{};
  ASSERT_EQ(waitid(P_PID, target.pid(), &first, WEXITED | WNOWAIT), 0);
  EXPECT_FALSE(watch.ended());
  target.resume();
  wait_until_ended(watch);
}

Arguments daemon_after_a_wait(const SetgidWorkload& guarded) {
  return Arguments{"sh", "-c", R"(echo ready; head -c 1 >/dev/null; exec "$@")", "sh"} +
         guarded("orphan [ orphan [ say orphaned wait ] ]");
}

bool users_may_measure_their_tasks() {
  return sys::read_number("/proc/sys/kernel/perf_event_paranoid") <= 2;
}

TEST(ExitWatchLive, WaitsForTheDaemonOfASetgidProgram) {
  const SetgidWorkload guarded;
  Process target{daemon_after_a_wait(guarded)};
  target.read_line();
  ExitWatch watch{Target::process(target.pid())};
  expect_to_outlast_the_first_process(watch, target);
}

TEST(ExitWatch, APlainUserIsToldOfASetgidProgramAndWaitsForItsDaemon) {
  if (!users_may_measure_their_tasks()) GTEST_SKIP() << "needs perf_event_paranoid <= 2";
  const SetgidWorkload guarded;
  in_child([&] {
    // No process that adopts the daemon is then in its session.
    ASSERT_GT(setsid(), 0);
    become_plain_user();
    Process target{daemon_after_a_wait(guarded)};
    target.read_line();
    ExitWatch watch{Target::process(target.pid())};
    const Counter faults{events::page_faults().user_only(),
                         {.target = Target::process(target.pid())}};
    EXPECT_TRUE(faults.notes().empty());
    expect_to_outlast_the_first_process(watch, target);
    ASSERT_EQ(faults.notes().size(), 1U);
    EXPECT_TRUE(contains(faults.notes().front(), "'guarded'"));
  });
}

TEST(ExitWatch, LeavesAPlainUserTheLockedMemoryForRings) {
  if (!users_may_measure_their_tasks()) GTEST_SKIP() << "needs perf_event_paranoid <= 2";
  const ScratchFolder folder;
  ASSERT_EQ(chmod(folder.path().c_str(), 0755), 0);
  std::filesystem::copy_file(asset("workload"), folder / "workload");
  // A page for each of these threads is more than a user may lock for each CPU.
  const size_t threads = 140 * std::min<size_t>(CpuSet::online().size(), 4);
  Arguments program = workload("repeat " + std::to_string(threads) +
                               " [ thread [ sleep 100000 ] ] thread [ say ready wait "
                               "orphan [ say orphaned wait ] exit 0 ]");
  program.front() = folder / "workload";
  in_child([&] {
    const rlimit none{};
    rlimit descriptors{};
    ASSERT_EQ(getrlimit(RLIMIT_NOFILE, &descriptors), 0);
    descriptors.rlim_cur = descriptors.rlim_max;
    ASSERT_EQ(setrlimit(RLIMIT_MEMLOCK, &none) | setrlimit(RLIMIT_NOFILE, &descriptors), 0);
    become_plain_user();
    Process target{program};
    target.read_line();
    ExitWatch watch{Target::process(target.pid())};
    const Sampler sampler{events::page_faults().user_only(),
                          Rate::period(1000),
                          {.target = Target::process(target.pid()), .ring_size = 64 << 10}};
    expect_to_outlast_the_first_process(watch, target);
  });
}

}  // namespace
}  // namespace perfhook::test
