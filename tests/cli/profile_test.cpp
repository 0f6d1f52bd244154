#include "cli/tool.hpp"
#include "support/feature.hpp"
#include "support/scratch.hpp"
#include "sys/file.hpp"

namespace perfhook::test {
namespace {

Arguments profile_faults(const Arguments& rest) {
  return tool({"profile", "-e", "page-faults", "-c", "1"}) + rest;
}

TEST(ProfileCommand, JsonHasEachStackRootFirstWithItsTotals) {
  const Value report = report_of(run(profile_faults(
      {"--with", "minor-faults", "--format", "json", "--", asset("call_paths"), "deep", "2"})));
  const Value::List leaf_calls{"main", "descend", "descend", "fault_one_page"};
  Value::List found;
  for (const Value& row : rows_of(report, "stacks")) {
    const Value::List& frames = row.at("key").at("frames").items();
    if (frames.size() > 4 && Value::List(frames.end() - 4, frames.end()) == leaf_calls) {
      found.push_back(row);
    }
  }
  ASSERT_EQ(found.size(), 1);
  EXPECT_EQ(found[0].at("key").at("comm"), "call_paths");
  EXPECT_EQ(found[0].at("value"),
            Value(Value::Record{{"samples", 1}, {"weight", 1}, {"minor-faults", 1}}));
  EXPECT_EQ(report.at("loss").at("stack_lost"), 0);
}

TEST(ProfileCommand, LinesShowInlinedCalls) {
  const Outcome outcome =
      run(profile_faults({"--lines", "--format", "folded", "--", asset("call_paths"), "inlined"}));
  EXPECT_TRUE(contains(outcome.out, ";holds_inlined_call (call_paths.cpp:"));
  EXPECT_TRUE(contains(outcome.out, ");inlined_store (call_paths.cpp:"));
}

TEST(ProfileCommand, TheFilesEndingChoosesTheFormat) {
  const ScratchFolder folder;
  const auto written = [&](const std::string& name, const Arguments& options) {
    const Outcome outcome = run(profile_faults(options) + Arguments{"-o", folder / name, "--"} +
                                Arguments{asset("call_paths"), "deep", "1"});
    return sys::read_file(folder / name).value_or(outcome.err);
  };
  EXPECT_TRUE(contains(written("a.folded", {}), "main;descend;fault_one_page 1\n"));
  EXPECT_TRUE(contains(written("a.txt", {"--top", "1000"}), "fault_one_page"));
  EXPECT_TRUE(written("a.pb.gz", {}).starts_with("\x1f\x8b"));
  EXPECT_TRUE(contains(
      written("a.svg", {"--title", "a<b", "--with", "minor-faults", "--ratio", "minor-faults"}),
      "a&lt;b"));
}

TEST(ProfileCommand, ARunWithoutSamplesSaysWhy) {
  Process sleeper{workload("say ready wait")};
  sleeper.read_line();
  const Outcome outcome = run(tool({"profile", "-e", "task-clock", "-F", "1", "-d", "10ms", "-p",
                                    std::to_string(sleeper.pid())}));
  EXPECT_EQ(outcome.status, 0);
  EXPECT_TRUE(contains(outcome.err, "No samples"));
  EXPECT_TRUE(contains(outcome.err, "asleep"));
}

TEST(ProfileCommand, BadOptionsAreRefusedBeforeTheRun) {
  const auto profile = [](const Arguments& options) {
    return run(tool({"profile"}) + options + Arguments{"--", "echo", "ran"});
  };
  EXPECT_TRUE(refused(profile({"-F", "9", "-c", "9"}), 2, "exclude each other"));
  EXPECT_TRUE(refused(profile({"-e", "cs,faults"}), 2, "takes one", "--with"));
  EXPECT_TRUE(refused(profile({"--depth", "1025"}), 2, "--depth", "1024"));
  EXPECT_TRUE(refused(profile({"--with", "cs,cs"}), 2, "two totals"));
  EXPECT_TRUE(refused(profile({"--title", "x"}), 2, "svg"));
  EXPECT_TRUE(refused(profile({"--format", "svg", "--ratio", "a/b"}), 2, "no ratio", "--with"));
}

TEST(ProfileCommandLive, NamesAreFoundFromAndWithinPidNamespaces) {
  const Arguments inner{"--format",          "folded", "--", "unshare", "-pf",
                        asset("call_paths"), "deep",   "1"};
  for (const Arguments& outer : {Arguments{}, Arguments{"unshare", "-pf", "--mount-proc"}}) {
    EXPECT_TRUE(contains(run(outer + profile_faults(inner)).out, "descend;fault_one_page 1\n"));
  }
}

}  // namespace
}  // namespace perfhook::test
