#include "cli/tool.hpp"

namespace perfhook::test {
namespace {

Outcome run_object(const std::string& name, const Arguments& more, const Arguments& command) {
  return run(tool({"run", asset(name + ".bpf.o"), "--format", "json"}) + more + Arguments{"--"} +
             command);
}

TEST(RunObjectsLive, LoadsTheHandlersOfAProgramArray) {
  const std::string probed = asset("probed_pie");
  for (const auto& [hook, command] :
       {std::pair<std::string, Arguments>{"record_first=syscall:getppid", workload("getppid 100")},
        {"probe_first=uprobe:" + probed + ":probed_function", {probed, "call", "100"}}}) {
    const Outcome outcome = run_object("tail_calls", {"--attach", hook}, command);
    const Value globals = rows_of(report_of(outcome), ".bss").at(0).at("value");
    EXPECT_EQ(globals.at("firsts"), 100) << hook;
    EXPECT_EQ(globals.at("seconds"), 100) << hook;
    EXPECT_FALSE(contains(outcome.err, "_second"));
  }
}

TEST(RunObjects, GivesOnlyIncreasesWithDeltaAndSaysWhichMapLosesKeys) {
  const Outcome outcome = run_object("run_deltas", {"-I", "1h", "--delta"}, workload("getppid 30"));
  const Value report = report_of(outcome);
  EXPECT_EQ(rows_of(report, ".data").at(0).at("value").at("calls"), 30);
  EXPECT_EQ(rows_of(report, ".bss").at(0).at("value").at("idle"), 0);
  EXPECT_TRUE(contains(outcome.err, "keys of map 'pruned' are deleted"));
  EXPECT_FALSE(contains(outcome.err, "'kept'"));

  const Arguments as_hinted{"-I", "1h", "--delta", "--gauge", "pruned"};
  EXPECT_FALSE(
      contains(run_object("run_deltas", as_hinted, workload("getppid 30")).err, "deleted"));
}

TEST(RunObjects, SaysHowToFillACounterThatWasForgotten) {
  const auto notes_with = [](const std::string& hook) {
    return run_object("run_group", {"--attach", "read_member=" + hook}, workload("touch 1")).err;
  };
  EXPECT_TRUE(contains(notes_with("faults/period=1/"), "{EVENT/freq=HZ/,minors=EVENT}"));
  EXPECT_FALSE(contains(notes_with("{faults/period=1/,minors=minor-faults}"), "no event"));
}

}  // namespace
}  // namespace perfhook::test
