#include "cli/tool.hpp"
#include "support/setgid_copy.hpp"

namespace perfhook::test {
namespace {

constexpr std::string_view missing_work = "of 'guarded' and of its children is missing";

// The shell outlives the program, so the events as a whole never end.
Arguments below_a_shell(const Arguments& program) {
  return Arguments{"--", "sh", "-c", R"("$@"; true)", "sh"} + program;
}

TEST(SetgidLive, EveryCommandWhoseEventsEndSaysSo) {
  const SetgidWorkload guarded;
  for (const Arguments& command :
       std::vector<Arguments>{{"stat", "-e", "page-faults"},
                              {"sample", "-e", "{page-faults,minor-faults}", "-c", "100"},
                              {"profile", "-e", "page-faults", "-c", "100", "--unwind", "fp"},
                              {"run", asset("run_overflows.bpf.o"), "--attach",
                               "on_overflow=page-faults/period=1/u"}}) {
    const Outcome outcome = run(tool(command) + below_a_shell(guarded("touch 1000")));
    EXPECT_EQ(outcome.status, 0);
    EXPECT_TRUE(contains(outcome.out + outcome.err, missing_work)) << command.front();
  }
}

TEST(SetgidLive, AnOrdinaryProgramGetsNoSuchNote) {
  const Value report = report_of(run(tool({"stat", "-e", "page-faults", "--format", "json"}) +
                                     below_a_shell(workload("fork [ exec [ exit 0 ] ]"))));
  EXPECT_TRUE(report.at("notes").items().empty()) << report.at("notes").to_string();
}

TEST(SetgidLive, ItsCgroupGivesTheNumberAsTheNoteSays) {
  const SetgidWorkload guarded;
  const ScratchCgroup cgroup;
  const std::string enter = "echo $$ >" + cgroup.path() + R"(/cgroup.procs; exec "$@")";
  const Value report =
      report_of(run(tool({"stat", "-e", "page-faults", "--format", "json", "--cgroup",
                          cgroup.path(), "--", "sh", "-c", enter, "sh"}) +
                    guarded("touch 1000")));
  EXPECT_GE(value_of(report, "counters", Value::Record{{"event", "page-faults"}}).at("count"),
            Value{1000U});
}

TEST(SetgidLive, ADaemonIsCountedToItsEndWithItsNames) {
  const SetgidWorkload guarded;
  const Value report = report_of(
      run(tool({"count", "syscall:getppid", "--by", "stack", "--format", "json", "--"}) +
          guarded("sleep 200 orphan [ name other orphan [ sleep 300 getppid 7 sleep 300 ] ]")));
  const Value::List rows = rows_of(report, "count");
  ASSERT_EQ(rows.size(), 1U);
  EXPECT_EQ(rows[0].at("value"), 7);
  EXPECT_TRUE(contains(rows[0].at("key").to_string(), "Script::step"));
  EXPECT_FALSE(contains(report.at("notes").to_string(), missing_work));
}

}  // namespace
}  // namespace perfhook::test
