#include <algorithm>
#include <csignal>

#include "cli/tool.hpp"
#include "support/feature.hpp"
#include "support/scratch.hpp"

namespace perfhook::test {
namespace {

Outcome sample(const Arguments& options, std::string_view steps) {
  return run(tool({"sample"}) + options + Arguments{"--"} + workload(steps));
}

TEST(SampleCommandLive, FaultsEveryThousandGiveWindowsOfAThousand) {
  const Value report = report_of(sample(
      {"-e", "{page-faults,minor-faults}", "-c", "1000", "--format", "json"}, "pin 0 touch 5500"));
  const Value::List rows = rows_of(report, "samples");
  ASSERT_EQ(rows.size(), 5);
  for (size_t i = 0; i < rows.size(); ++i) {
    EXPECT_EQ(rows[i].at("key").at("index"), i);
    EXPECT_EQ(rows[i].at("value").at("page-faults"), 1000);
    if (i > 0) {
      EXPECT_EQ(rows[i].at("value").at("minor-faults"), 1000);
    }
  }
  EXPECT_EQ(report.at("loss").at("ring_lost"), 0);
}

TEST(SampleCommandLive, APlainUserFallsBackToUserModeWithANote) {
  REQUIRE_FEATURE("guest");
  const GuestSetting paranoid{"/proc/sys/kernel/perf_event_paranoid", "2"};
  const auto as_user = [](const std::string& event) {
    return run(
        {"su", "user", "-c", "perfhook sample --format json -c 10 -e " + event + " -- true"});
  };
  const Outcome outcome = as_user("page-faults");
  EXPECT_TRUE(contains(outcome.err, "'page-faults' in user mode only"));
  EXPECT_EQ(rows_of(report_of(outcome), "samples").at(0).at("value").at("page-faults"), 10);
  EXPECT_TRUE(refused(as_user("context-switches"), 4, "perf_event_paranoid is 2"));
  EXPECT_TRUE(refused(as_user("'{page-faults,cs}'"), 4, "cannot count 'cs'", "paranoid=1"));
}

TEST(SampleCommand, RowsAndTheLossAddUpToTheCallsMade) {
  Process sampling{tool({"sample", "-e", "syscalls:sys_enter_getppid", "-c", "1", "--ring-size",
                         "4K", "--format", "json", "--"}) +
                   workload("pin 0 say ready wait getppid 5000 say done")};
  sampling.read_line();
  kill(sampling.pid(), SIGSTOP);
  sampling.resume();
  sampling.read_line();
  kill(sampling.pid(), SIGCONT);
  const Outcome outcome = sampling.finish();
  const Value report = report_of(outcome);
  const uint64_t lost = report.at("loss").at("ring_lost").as_unsigned();
  EXPECT_EQ(rows_of(report, "samples").size() + lost, 5000);
  EXPECT_TRUE(contains(outcome.err, "raise --ring-size"));
}

TEST(SampleCommand, ALongRunIsWrittenInPartsUnderOneHeader) {
  const Outcome outcome = sample(
      {"-e", "syscalls:sys_enter_getppid", "-c", "1", "--ring-size", "8M", "--format", "csv"},
      "getppid 100001");
  EXPECT_EQ(std::count(outcome.out.begin(), outcome.out.end(), '\n'), 1 + 100'001);
  EXPECT_TRUE(contains(outcome.err, "a series of reports"));
}

TEST(SampleCommand, IntervalsReportEachSampleOnce) {
  const auto reports =
      reports_of(sample({"-e", "page-faults/period=500/", "-I", "10ms", "--format", "json"},
                        "pin 0 repeat 3 [ touch 1000 sleep 30 ] touch 100"));
  EXPECT_GE(reports.size(), 2);
  uint64_t next = 0;
  for (const Value& report : reports) {
    for (const Value& row : rows_of(report, "samples"))
      EXPECT_EQ(row.at("key").at("index"), next++);
  }
  EXPECT_EQ(next, 6);
}

TEST(SampleCommand, TextHasAColumnForEachEventAndSaysWhenThereIsNothing) {
  const Outcome timed = sample({"-e", "{task-clock,page-faults}", "-F", "1000"}, "spin 100000000");
  EXPECT_TRUE(contains(timed.out, "task-clock  page-faults\n"));
  const Outcome idle = sample({"-e", "page-faults", "-c", "1M", "--format", "csv"}, "exit 7");
  EXPECT_EQ(idle.status, 7);
  EXPECT_EQ(idle.out, "index,tid,page-faults\n");
  EXPECT_TRUE(contains(idle.err, "no samples"));
}

TEST(SampleCommand, RefusesAnythingButOneGroupAndOneRate) {
  const auto with = [](const Arguments& options) { return sample(options, "say ran"); };
  EXPECT_TRUE(refused(with({"-e", "faults"}), 2, "a period or a frequency", "-c N"));
  EXPECT_TRUE(refused(with({"-e", "faults", "-c", "1", "-F", "1"}), 2, "exclude each other"));
  EXPECT_TRUE(refused(with({"-e", "faults/period=2/", "-c", "1"}), 2, "period 2"));
  EXPECT_TRUE(refused(with({"-e", "faults,cs", "-c", "1"}), 2, "2 groups", "braces"));
  EXPECT_TRUE(refused(with({"-e", "{faults,faults}", "-c", "1"}), 2, "twice"));
  EXPECT_TRUE(refused(with({"-e", "faults", "-c", "1", "--ring-size", "2G"}), 2, "--ring-size"));
  EXPECT_TRUE(refused(with({"-e", "cpu-clock", "-F", "10M"}), 2, "cap", "max_sample_rate"));
}

// Related tasks may trade their events, and so finish each other's periods. Since Linux 6.12, those
// of a group that is read at each sample are not traded.
TEST(SampleCommand, ANoteSaysWhenUnfinishedPeriodsAreMuchOfTheCount) {
  const auto notes = [](std::string_view steps) {
    return report_of(sample({"-e", "{page-faults,cs}", "-c", "500", "--format", "json"}, steps))
        .at("notes")
        .to_string();
  };
  EXPECT_TRUE(contains(notes("pin 0 touch 600 repeat 8 [ fork [ touch 300 ] ]"), "unfinished"));
  EXPECT_FALSE(contains(notes("pin 0 touch 600"), "unfinished"));
}

}  // namespace
}  // namespace perfhook::test
