// The session loop that every measuring command shares, driven through `run`.

#include <fcntl.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include <csignal>

#include "cli/tool.hpp"
#include "support/child.hpp"
#include "support/scratch.hpp"
#include "sys/file.hpp"

namespace perfhook::test {
namespace {

Arguments fault_session(const Arguments& more) {
  return tool({"run", asset("run_overflows.bpf.o"), "--attach",
               "on_overflow=page-faults/period=1/u", "--map", "by_name", "--format", "json"}) +
         more;
}

Arguments launching(std::string_view steps) { return Arguments{"--"} + workload(steps); }

Arguments after_shell(const std::string& script) {
  return {"sh", "-c", script + "\nexec \"$@\"", "sh"};
}

uint64_t faults_of_toucher(const Value& report) {
  const Value count = value_of(report, "by_name", Value::Record{{"comm", "toucher"}});
  return count.is_null() ? 0 : count.as_unsigned();
}

TEST(Session, SaysAttachedOnceAndPassesOnTheCommandsStatus) {
  const Outcome outcome = run(fault_session(launching("exit 7")));
  EXPECT_EQ(outcome.status, 7);
  EXPECT_TRUE(contains(outcome.err, "\nAttached 1 handler to process "));
  EXPECT_EQ(outcome.err.find("Attached"), outcome.err.rfind("Attached"));
  EXPECT_EQ(parse_json(outcome.out).at("schema"), 1);
  EXPECT_EQ(run(fault_session({"--", "sh", "-c", "kill -KILL $$"})).status, 128 + SIGKILL);
}

TEST(Session, GivesTheCommandTheLimitsAndSignalsThatItWasGiven) {
  const Arguments shell = {"env", "--ignore-signal=CHLD,INT", "prlimit", "--nofile=12:"};
  const Arguments show = {"grep", "-hE", "^Sig(Ign|Blk)|open files", "/proc/self/status",
                          "/proc/self/limits"};
  const Outcome measured = run(shell + fault_session(Arguments{"-o", "/dev/null", "--"} + show));
  EXPECT_EQ(measured.status, 0) << measured.err;
  EXPECT_TRUE(contains(measured.out, " 12 "));
  EXPECT_EQ(measured.out, run(shell + show).out);
}

// The descendants hold the test's pipes, so finish() returns only once they have all gone.
TEST(Session, EndsTheCommandAndItsDescendantsWhenTimeIsUp) {
  const Outcome outcome = run(fault_session(
      Arguments{"-d", "100ms"} + launching("fork [ fork [ sleep 999000 ] sleep 999000 ]")));
  const Value report = report_of(outcome);
  EXPECT_GE(report.at("elapsed_ns").as_unsigned(), 100'000'000);
  EXPECT_TRUE(contains(report.at("notes").to_string(), "SIGTERM"));
}

TEST(Session, KillsACommandThatIgnoresItsSignal) {
  const Outcome outcome = run(after_shell("trap '' TERM") +
                              fault_session(Arguments{"-d", "10ms"} + launching("sleep 999000")));
  EXPECT_EQ(outcome.status, 0);
  EXPECT_TRUE(contains(outcome.err, "is killed"));
}

TEST(SessionLive, StopsDrainsAndReportsOnASignal) {
  for (const int signal : {SIGINT, SIGTERM}) {
    Process target{workload("say ready wait name toucher touch 400 say done wait")};
    target.read_line();
    Process perfhook{fault_session({"-p", std::to_string(target.pid())})};
    perfhook.await_error_text("Attached");
    target.resume();
    target.read_line();
    kill(perfhook.pid(), signal);
    EXPECT_GE(faults_of_toucher(report_of(perfhook.finish())), 400);
    EXPECT_EQ(target.finish().status, 0);
  }
}

TEST(Session, PassesASignalOnToTheCommand) {
  Process perfhook{fault_session(launching("name toucher touch 400 say done sleep 999000"))};
  perfhook.read_line();
  kill(perfhook.pid(), SIGTERM);
  const Outcome outcome = perfhook.finish();
  EXPECT_EQ(outcome.status, 128 + SIGTERM);
  EXPECT_GE(faults_of_toucher(parse_json(outcome.out)), 400);
}

TEST(Session, ExitsAtOnceOnASecondSignalThoughItsOutputIsStuck) {
  const ScratchFolder folder;
  ASSERT_EQ(mkfifo((folder / "pipe").c_str(), 0600), 0);
  const sys::Fd full{open((folder / "pipe").c_str(), O_RDWR | O_NONBLOCK | O_CLOEXEC)};
  const std::string page(4096, 'x');
  while (write(full.get(), page.data(), page.size()) > 0) continue;

  Process perfhook{
      after_shell("trap '' INT TERM") +
      fault_session(Arguments{"-o", folder / "pipe"} + launching("say up sleep 999000"))};
  perfhook.read_line();
  kill(perfhook.pid(), SIGINT);
  kill(perfhook.pid(), SIGTERM);
  EXPECT_EQ(perfhook.finish().status, 128 + SIGTERM);
}

TEST(Session, ReportsWhatItHasWhenItFailsInMidRun) {
  const ScratchFolder folder;
  const std::string garbled = folder.write("online", "garbled");
  in_child([&] {
    enter_private_mounts();
    Process perfhook{fault_session(launching("name toucher touch 400 say done sleep 999000"))};
    perfhook.read_line();
    ASSERT_EQ(mount(garbled.c_str(), "/sys/devices/system/cpu/online", nullptr, MS_BIND, nullptr),
              0);
    const Outcome outcome = perfhook.finish();
    EXPECT_EQ(outcome.status, 2);
    EXPECT_TRUE(contains(outcome.err, "\nperfhook: "));
    const Value report = parse_json(outcome.out);
    EXPECT_GE(faults_of_toucher(report), 400);
    EXPECT_TRUE(contains(report.at("notes").to_string(), "a failure ended the run early"));
  });
}

TEST(Session, HasEnoughDescriptorsToReportIfItHadEnoughToAttach) {
  const auto stat_under = [](int limit, std::string_view steps) {
    return run(Arguments{"prlimit", "--nofile=" + std::to_string(limit)} +
               tool({"stat", "-e", "page-faults", "--by", "comm", "--format", "json"}) +
               launching(steps));
  };
  int too_few = 8;
  int enough = 64 + 4 * static_cast<int>(sysconf(_SC_NPROCESSORS_ONLN));
  while (enough - too_few > 1) {
    const int limit = (too_few + enough) / 2;
    (contains(stat_under(limit, "").err, "Attached") ? enough : too_few) = limit;
  }
  const Value report = report_of(stat_under(enough, "name toucher touch 400 sleep 600"));
  const Value::Record key{{"event", "page-faults"}, {"comm", "toucher"}};
  EXPECT_GE(value_of(report, "counters", key).at("raw").as_unsigned(), 400);
}

TEST(Session, PrintsSnapshotsOrIncrementsThatAddUp) {
  Process target{workload("say ready wait name toucher repeat 3 [ touch 200 sleep 30 ]")};
  target.read_line();
  const Arguments intervals{"-I", "10ms", "-p", std::to_string(target.pid())};
  Process snapshots{fault_session(intervals)};
  Process increments{fault_session(intervals + Arguments{"--delta"})};
  snapshots.await_error_text("Attached");
  increments.await_error_text("Attached");
  increments.read_line();
  target.resume();

  const std::vector<Value> totals = reports_of(snapshots.finish());
  EXPECT_GE(faults_of_toucher(totals.back()), 600);
  EXPECT_GE(totals.back().at("elapsed_ns").as_unsigned(), 90'000'000);
  uint64_t sum = 0;
  for (const Value& report : reports_of(increments.finish())) sum += faults_of_toucher(report);
  EXPECT_EQ(sum, faults_of_toucher(totals.back()));
}

TEST(Session, AppendsEachIntervalToItsFileAndAddsNoneAtTheEnd) {
  const ScratchFolder folder;
  const std::string path = folder.write("out.json", "old\n");
  const Outcome outcome = run(fault_session(
      Arguments{"-I", "50ms", "-d", "200ms", "--delta", "-o", path} + launching("sleep 999000")));
  EXPECT_EQ(outcome.out, "");
  const std::vector<Value> reports = reports_of({outcome.status, sys::read_file(path).value()});
  EXPECT_LE(reports.size(), 4);
  uint64_t elapsed = 0;
  for (const Value& report : reports) elapsed += report.at("elapsed_ns").as_unsigned();
  EXPECT_GE(elapsed, 200'000'000);
}

TEST(Session, KeepsTheOldFileWhenTheRunOrTheWriteFails) {
  const ScratchFolder folder;
  const std::string path = folder.write("out.json", "old");
  EXPECT_EQ(run(fault_session(Arguments{"-o", path, "--set", "no=1"} + launching(""))).status, 2);
  const Outcome no_room =
      run(after_shell("ulimit -f 0") + fault_session(Arguments{"-o", path} + launching("exit 7")));
  EXPECT_EQ(no_room.status, 1);
  EXPECT_TRUE(contains(no_room.err, "cannot write the report"));
  EXPECT_EQ(sys::read_file(path).value(), "old");
  EXPECT_EQ(run({"ls", "-A", folder.path()}).out, "out.json\n");
}

TEST(Session, FailsAndEndsTheCommandWhenItsReaderGoes) {
  const Outcome outcome = run(Arguments{"bash", "-c", "set -o pipefail; \"$@\" | true", "bash"} +
                              fault_session(Arguments{"-I", "5ms"} + launching("sleep 999000")));
  EXPECT_EQ(outcome.status, 1);
  EXPECT_TRUE(contains(outcome.err, "EPIPE"));
}

TEST(Session, UsesColourOnlyOnATerminalThatWantsIt) {
  const auto on_terminal = [](const std::string& settings) {
    return run({"script", "-qec", "TERM=xterm " + settings + " '" + tool().front() + "' run",
                "/dev/null"})
        .out;
  };
  EXPECT_TRUE(contains(on_terminal("NO_COLOR="), "\x1b[31mperfhook:"));
  EXPECT_TRUE(contains(on_terminal("NO_COLOR=1"), "perfhook: run needs OBJECT\r\nhint: "));
}

}  // namespace
}  // namespace perfhook::test
