#include <algorithm>
#include <csignal>

#include "cli/tool.hpp"
#include "support/feature.hpp"

namespace perfhook::test {
namespace {

bool holds_frame(const Value& frames, const char* name) {
  return std::count(frames.items().begin(), frames.items().end(), Value{name}) != 0;
}

struct RootedSamples {
  uint64_t all = 0;
  uint64_t cut = 0;
};

// Page faults are samples that every machine takes in the same places, from the first instruction.
RootedSamples profile_unwound(const Arguments& options, const Arguments& command) {
  const Outcome outcome = run(tool({"profile", "-e", "page-faults", "-c", "1"}) + options +
                              Arguments{"--format", "json", "--"} + command);
  RootedSamples samples;
  for (const Value& row : rows_of(report_of(outcome), "stacks")) {
    const uint64_t count = row.at("value").at("samples").as_unsigned();
    samples.all += count;
    if (holds_frame(row.at("key").at("frames"), "[cut]")) samples.cut += count;
  }
  return samples;
}

TEST(UnwindCommandLive, ALaunchedCommandIsUnwoundFromItsStartAcrossThreadsForksAndExecs) {
  const RootedSamples samples = profile_unwound(
      {},
      workload("touch 200 thread [ touch 200 ] join fork [ touch 200 ] join exec [ touch 200 ]"));
  EXPECT_GT(samples.all, 800U);
  // Some arm64 processors fault on a page that a new child has not touched, which BPF cannot read.
  EXPECT_LE(samples.cut, samples.all / 30);
}

TEST(UnwindCommand, DebiansOwnProgramsReachTheirRootsUnlessOnlyFramePointersAreFollowed) {
  REQUIRE_FEATURE("tools");
  const Arguments command{"sh", "-c", "ls -lR /usr/include/linux | xz -1 > /dev/null"};
  const RootedSamples by_tables = profile_unwound({"--unwind", "dwarf"}, command);
  EXPECT_GT(by_tables.all, 500U);
  EXPECT_LE(by_tables.cut, by_tables.all / 50);
  const RootedSamples by_pointers = profile_unwound({"--unwind", "fp"}, command);
  EXPECT_GT(by_pointers.cut, by_tables.cut);
}

TEST(UnwindCommandLive, CountsEachHitUnderItsWholeStack) {
  const Value report = report_of(
      run(tool({"count", "syscall:getppid", "--by", "comm,stack,pid", "--format", "json", "--"}) +
          workload("getppid 1000 thread [ getppid 300 ] join")));
  uint64_t in_main = 0;
  uint64_t in_thread = 0;
  for (const Value& row : rows_of(report, "count")) {
    const Value& frames = row.at("key").at("stack");
    EXPECT_FALSE(holds_frame(frames, "[cut]")) << frames.to_string();
    EXPECT_EQ(row.at("key").at("comm"), "workload");
    (holds_frame(frames, "main") ? in_main : in_thread) += row.at("value").as_unsigned();
  }
  EXPECT_EQ(in_main, 1000U);
  EXPECT_EQ(in_thread, 300U);
  EXPECT_EQ(report.at("loss").at("stack_lost"), 0);
}

// The first hits of each process are walked from copies, whose ids all differ.
TEST(UnwindCommand, CopiedStacksDoNotUseUpTheRoomForKeys) {
  const Value report =
      report_of(run(tool({"count", "syscall:getppid", "--by", "stack", "--max-keys", "100",
                          "--format", "json", "--"}) +
                    workload("repeat 300 [ fork [ getppid 1000 ] join sleep 5 ]")));
  uint64_t counted = 0;
  for (const Value& row : rows_of(report, "count")) counted += row.at("value").as_unsigned();
  EXPECT_EQ(counted, 300'000U);
  EXPECT_EQ(report.at("loss").at("map_full"), 0);
}

TEST(UnwindCommand, CountSaysHowManyStacksItsDepthCut) {
  const Outcome outcome =
      run(tool({"count", "syscall:getppid", "--by", "stack", "--depth", "2", "--"}) +
          workload("getppid 10"));
  EXPECT_TRUE(contains(outcome.out + outcome.err, "10 of 10 stacks (100.0%) do not reach"));
}

// Gives the report of `command` on programs/exits, while `latency` times one of its functions.
Value report_while_timing(const std::string& function, const Arguments& steps,
                          const Arguments& command) {
  Process target{Arguments{asset("exits"), "wait"} + steps};
  target.read_line();
  const Arguments aim{"--format", "json", "-p", std::to_string(target.pid())};
  Process timer{tool({"latency", "uprobe:" + asset("exits") + ':' + function}) + aim};
  timer.await_error_text("Attached");
  Process watcher{command + aim};
  watcher.await_error_text("Attached");
  target.resume();
  Value report = report_of(watcher.finish());
  kill(target.pid(), SIGKILL);
  EXPECT_EQ(timer.finish().status, 0);
  return report;
}

// The kernel runs the instruction under a probe from a copy in the mapping [uprobes].
TEST(UnwindCommandLive, SamplesInAProbedInstructionAreShownInItsFunction) {
  const Value report = report_while_timing("exit_inner", {"tail", "1000000000000"},
                                           tool({"profile", "-e", "cpu-clock", "-d", "300ms"}));
  uint64_t in_function = 0;
  for (const Value& row : rows_of(report, "stacks")) {
    const Value& frames = row.at("key").at("frames");
    EXPECT_FALSE(contains(frames.to_string(), "[uprobes]"));
    if (holds_frame(frames, "exit_inner") && holds_frame(frames, "main")) ++in_function;
  }
  EXPECT_GT(in_function, 0U);
}

TEST(UnwindCommand, StacksThatAReturnProbeHasCutAreBlamedOnIt) {
  const auto notes_of = [](const char* calls, const Arguments& command) {
    return report_while_timing("exit_pointer", {"pointer", calls},
                               command + Arguments{"--unwind", "dwarf"})
        .at("notes")
        .to_string();
  };
  const std::string inner = "uprobe:" + asset("exits") + ":exit_inner";
  EXPECT_TRUE(contains(notes_of("10", tool({"count", inner, "--by", "stack"})),
                       "10 of 10 stacks (100.0%) do not reach their root and are marked [cut]: "
                       "they end at [uprobes], where the kernel's return probe"));
  EXPECT_TRUE(
      contains(notes_of("1000000000000", tool({"profile", "-e", "cpu-clock", "-d", "300ms"})),
               "end at [uprobes], where the kernel's return probe"));
}

TEST(UnwindCommand, AProfileSaysWhenItsTasksAreTooBriefForItsPeriod) {
  const auto notes_for = [](const char* work) {
    return report_of(
               run(tool({"profile", "-e", "page-faults", "-c", "200", "--format", "json", "--"}) +
                   workload(work)))
        .at("notes")
        .to_string();
  };
  EXPECT_TRUE(contains(notes_for("touch 2000 repeat 200 [ fork [ touch 100 ] join ]"),
                       "The samples stand for only"));
  EXPECT_FALSE(contains(notes_for("touch 22000"), "The samples stand for only"));
}

TEST(UnwindCommand, CountsStacksWithEveryKindOfHandler) {
  const std::string program = asset("probed_pie");
  const Arguments command{program, "usdt", "3"};
  for (const std::string& hook :
       {std::string{"page-faults"}, std::string{"rawtracepoint:sys_enter"},
        "uprobe:" + program + ":main", "usdt:" + program + ":probed:tick"}) {
    const Outcome outcome =
        run(tool({"count", hook, "--by", "stack,pid,tid,cpu,comm", "--"}) + command);
    EXPECT_TRUE(contains(outcome.out, "\n    _start\n")) << hook << ": " << outcome.err;
  }
}

TEST(UnwindCommand, RefusesOptionsThatItCouldNotHonour) {
  const auto profile = [](const Arguments& options) {
    return run(tool({"profile"}) + options + Arguments{"--", "true"});
  };
  EXPECT_TRUE(refused(profile({"--unwind", "lbr"}), 2, "--unwind"));
  EXPECT_TRUE(refused(profile({"--unwind-memory", "1K"}), 2, "too small", "16384"));
  EXPECT_TRUE(refused(profile({"--unwind", "fp", "--unwind-memory", "1M"}), 2, "of no use"));
  EXPECT_TRUE(refused(run(tool({"count", "syscall:getppid", "--unwind", "fp", "--", "true"})), 2,
                      "no stacks", "--by stack"));
  EXPECT_EQ(profile({"--unwind-memory", "32M"}).status, 0);
}

}  // namespace
}  // namespace perfhook::test
