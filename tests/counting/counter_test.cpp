#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <perfhook/command.hpp>
#include <perfhook/group.hpp>

#include <thread>

#include "counting/calls.hpp"
#include "sampling/allocations.hpp"
#include "support/child.hpp"
#include "support/expect.hpp"
#include "support/feature.hpp"
#include "support/process.hpp"
#include "support/scratch.hpp"

namespace perfhook::test {
namespace {

constexpr const char* second_cpu_switch = "/sys/devices/system/cpu/cpu1/online";

TEST(CounterLive, CountsOnlyWhileEnabledAndFromTheLastReset) {
  Counter calls{getppid_calls()};
  call_getppid(5);
  EXPECT_EQ(calls.read().scaled(), std::nullopt);
  calls.enable();
  call_getppid(100);
  const Count first = calls.read();
  call_getppid(20);
  calls.disable();
  call_getppid(5);
  EXPECT_EQ(calls.read().scaled(), 120U);
  EXPECT_EQ(calls.read().coverage(), 1);
  EXPECT_EQ((calls.read() - first).raw(), 20U);
  calls.reset();
  EXPECT_EQ(calls.read(), Count{});
  EXPECT_EQ(calls.measure([] { call_getppid(7); }).raw(), 7U);
}

TEST(GroupLive, StaysReadableIfAnOrphanIsBornBetweenItsEvents) {
  Process target{
      workload("say ready wait fork [ orphan [ repeat 9999 [ sleep 100 ] ] ] join say born "
               "wait getppid 30 say done wait")};
  target.read_line();
  int opened = 0;
  const auto fork_before_the_member = [&](perf_event_attr& /*attr*/) {
    if (++opened != 2) return;
    target.resume();
    target.read_line();
  };
  Group group{{events::page_faults(), getppid_calls()},
              {.target = Target::process(target.pid()), .adjust_attr = fork_before_the_member}};
  group.enable();
  target.resume();
  target.read_line();
  EXPECT_EQ(group.read().back().raw(), 30U);
}

TEST(Counter, MeasureStopsCountingWhenTheWorkThrows) {
  Counter calls{getppid_calls()};
  EXPECT_THROW(calls.measure([] { throw std::out_of_range("work"); }), std::out_of_range);
  call_getppid(5);
  EXPECT_EQ(calls.read().raw(), 0U);
}

TEST(Counter, ReadingOneSlotAllocatesNothing) {
  const Counter counter{events::page_faults()};
  const Group group{{events::page_faults(), events::task_clock()}};
  std::array<Count, 2> counts;
  const size_t before = allocations_so_far();
  counts[0] = counter.read();
  group.read(counts);
  EXPECT_EQ(allocations_so_far(), before);
}

TEST(CounterLive, ProcessCoversThreadsAndChildrenAndResetForgetsThoseThatExited) {
  Process app{
      workload("thread [ say ready wait getppid 100 ] join fork [ getppid 20 ] join "
               "say done wait getppid 3")};
  app.read_line();
  Counter calls{getppid_calls(), {.target = Target::process(app.pid())}};
  calls.enable();
  call_getppid(1000);
  app.resume();
  app.read_line();
  EXPECT_EQ(calls.read().scaled(), 120U);
  calls.reset();
  app.finish();
  EXPECT_EQ(calls.read().scaled(), 3U);
}

TEST(CounterLive, LaunchedCommandIsCountedFromItsExec) {
  Command app{workload("getppid 40 fork [ getppid 2 ]")};
  const Group group{{getppid_calls(), events::tracepoint("syscalls", "sys_enter_execve")},
                    {.target = app.target()}};
  app.wait();
  EXPECT_EQ(group.read()[0].scaled(), 42U);
  EXPECT_EQ(group.read()[1].scaled(), 0U);
}

TEST(CounterLive, CgroupCoversItsTasksAlone) {
  REQUIRE_FEATURE("guest");
  const ScratchCgroup cgroup;
  Process app{workload("wait getppid 300")};
  cgroup.add(app.pid());
  Counter calls{getppid_calls(), {.target = Target::cgroup(cgroup.path())}};
  EXPECT_EQ(calls.measure([&] { call_getppid(50), app.finish(); }).raw(), 300U);
}

TEST(CounterLive, ThreadKeepsItsCpusApartWithoutBeingScaledUp) {
  REQUIRE_FEATURE("two-cpus");
  Counter calls{getppid_calls(), {.per_cpu = true}};
  Counter on_one{getppid_calls(), {.target = Target{}.on_cpus({1})}};
  on_one.enable();
  EXPECT_EQ(calls.measure([] { call_getppid_on(0, 300), call_getppid_on(1, 20); }).scaled(), 320U);
  EXPECT_EQ(calls.read_per_cpu().at(0).scaled(), 300U);
  EXPECT_EQ(calls.read_per_cpu().at(1).scaled(), 20U);
  EXPECT_EQ(on_one.read().scaled(), 20U);
  EXPECT_ERROR(calls.fd(), invalid_argument, "descriptors", "fds()");
  EXPECT_ERROR(Counter{getppid_calls()}.read_per_cpu(), invalid_argument, "no count", "per_cpu");
}

TEST(Counter, SwitchingAllReachesTheCallersCountersAndGroupsOnly) {
  Counter counter{getppid_calls()};
  Group group{{events::dummy(), getppid_calls()}};
  std::optional<Counter> foreign;
  const Target caller = Target::thread(gettid());
  std::thread{[&] { foreign.emplace(getppid_calls(), CounterOptions{caller}); }}.join();
  Counter::enable_all();
  in_child(Counter::disable_all);
  call_getppid(10);
  Counter::disable_all();
  call_getppid(100);
  group.enable();
  call_getppid(1);
  EXPECT_EQ(counter.read().raw(), 10U);
  EXPECT_EQ(group.read()[1].raw(), 11U);
  EXPECT_EQ(foreign->read().raw(), 0U);
}

TEST(Counter, DescriptorAndIdAreTheKernels) {
  const Group group{{events::dummy(), getppid_calls()}};
  uint64_t id = 0;
  ASSERT_EQ(ioctl(group.fd(1), PERF_EVENT_IOC_ID, &id), 0);
  EXPECT_EQ(group.id(1), id);
  EXPECT_NE(group.id(0), id);
  ASSERT_EQ(ioctl(group.fd(), PERF_EVENT_IOC_ENABLE, 0), 0);
  call_getppid(4);
  EXPECT_EQ(group.read()[1].raw(), 4U);
}

TEST(Counter, AdjustedAttrReachesTheKernel) {
  const Counter calls{getppid_calls(),
                      {.adjust_attr = [](perf_event_attr& attr) { attr.disabled = 0; }}};
  call_getppid(9);
  EXPECT_EQ(calls.read().raw(), 9U);
}

TEST(Counter, RefusesWhatItCannotDo) {
  const CounterOptions reformat{.adjust_attr = [](perf_event_attr& a) { a.read_format = 0; }};
  EXPECT_ERROR(Counter(events::dummy(), reformat), invalid_argument, "read_format");
  EXPECT_ERROR(Group{std::vector<Event>{}}, invalid_argument, "no event");
  EXPECT_ERROR(Group({events::dummy(), Event::parse("page-faults:D")}), invalid_argument, "leader");
  Group group{{events::dummy(), events::page_faults()}};
  std::array<Count, 3> too_many;
  EXPECT_ERROR(group.read(too_many), invalid_argument, "2 events into 3");
  EXPECT_ERROR(group.fd(2), invalid_argument, "no event 2", "0 to 1");
  const Group moved = std::move(group);
  EXPECT_ERROR(group.enable(), invalid_argument, "moved from");  // NOLINT(*-use-after-move,*.Move)
}

TEST(CounterLive, HardwareEventWithoutAPmuIsNotSupported) {
  REQUIRE_FEATURE("no-pmu");
  EXPECT_ERROR(Counter{}, not_supported, "'instructions:u'", "cpu-clock");
}

TEST(Counter, TooFewDescriptorsAreReportedWithTheNeed) {
  Process app{workload("repeat 40 [ thread [ wait ] ] say ready")};
  app.read_line();
  in_child([&] {
    const rlimit few{64, 64};
    setrlimit(RLIMIT_NOFILE, &few);
    EXPECT_ERROR(Group({events::dummy(), events::dummy()}, {.target = Target::process(app.pid())}),
                 limit_reached, "descriptors, and the limit is 64", "ulimit -n");
  });
}

TEST(CounterLive, ResumesAfterItsCpuGoesOfflineAndBack) {
  REQUIRE_FEATURE("guest");
  Group group{{events::dummy(), getppid_calls()}, {.target = Target::system()}};
  group.enable();
  call_getppid_on(1, 100);
  {
    const GuestSetting offline{second_cpu_switch, "0"};
    EXPECT_EQ(group.read()[1].raw(), 100U);
    group.refresh();
    call_getppid_on(0, 3);
  }
  group.refresh();
  call_getppid_on(1, 20);
  EXPECT_EQ(group.read()[1].scaled(), 123U);
  EXPECT_EQ(group.read_per_cpu().at(1)[1].raw(), 120U);
  EXPECT_EQ(group.loss().cpu_gaps(), 1U);
}

TEST(CounterLive, NoticesACpuThatLeftAndReturnedBetweenTwoRefreshes) {
  REQUIRE_FEATURE("guest");
  Counter calls{getppid_calls(), {.target = Target::system().on_cpus({1})}};
  calls.set_filter("common_pid == " + std::to_string(gettid()));
  calls.enable();
  call_getppid_on(1, 7);
  calls.reset();
  call_getppid_on(1, 100);
  calls.refresh();
  EXPECT_EQ(calls.loss().cpu_gaps(), 0U);
  { const GuestSetting offline{second_cpu_switch, "0"}; }
  calls.refresh();
  call_getppid_on(1, 20);
  run(workload("pin 1 getppid 1000"));
  EXPECT_EQ(calls.read().scaled(), 120U);
  EXPECT_EQ(calls.loss().cpu_gaps(), 1U);
}

}  // namespace
}  // namespace perfhook::test
