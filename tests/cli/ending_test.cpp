// How a run ends: what becomes of the launched command, and of the report.

#include <fcntl.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <csignal>

#include "base/text.hpp"
#include "cli/tool.hpp"
#include "support/child.hpp"
#include "support/scratch.hpp"
#include "sys/file.hpp"

namespace perfhook::test {
namespace {

Arguments call_counter(const Arguments& more) {
  return tool({"stat", "-e", "syscalls:sys_enter_getppid", "--format", "json"}) + more;
}

Arguments redirected(const std::string& redirection) {
  return {"bash", "-c", "exec \"$@\" " + redirection, "bash"};
}

uint64_t calls_reported(const std::string& lines) {
  uint64_t calls = 0;
  for (const Value& report : reports_of({0, lines})) {
    calls += rows_of(report, "counters").at(0).at("value").at("count").as_unsigned();
  }
  return calls;
}

// As ps shows it, and 'Z' too once it has gone.
char state_of(int pid) {
  const std::string line = sys::read_file(formatted("/proc/{}/stat", pid)).value_or(") Z");
  return line.at(line.rfind(')') + 2);
}

bool comes_true(const std::function<bool()>& condition) {
  for (int tries = 0; tries < 6000 && !condition(); ++tries) usleep(10'000);
  return condition();
}

// Sends SIGTERM, and `second` at the moment when perfhook has stopped a descendant to search for
// more. False if that moment went by unseen.
bool interrupt_the_search(int second) {
  Process perfhook{
      Arguments{"env", "--ignore-signal=HUP,TERM"} + call_counter({"-o", "/dev/null", "--"}) +
      workload("fork [ tid repeat 100 [ orphan [ sleep 999000 ] ] say up sleep 999000 ]")};
  const int descendant = std::stoi(perfhook.read_line());
  perfhook.read_line();
  // The kernel continues a stopped process group that loses its last link to its session.
  const int group = perfhook.pid();
  const int link = fork();
  if (link == 0) _exit(setpgid(0, group) == 0 ? pause() : 1);
  setpgid(link, group);

  kill(perfhook.pid(), SIGTERM);
  bool was_stopped = false;
  for (int looks = 0; looks < 20'000 && !was_stopped; ++looks) {
    was_stopped = state_of(descendant) == 'T';
  }
  kill(perfhook.pid(), second);
  EXPECT_TRUE(comes_true([&] { return state_of(perfhook.pid()) == 'Z'; }));
  EXPECT_TRUE(comes_true([&] { return state_of(descendant) != 'T'; }));
  kill(-group, SIGKILL);
  waitpid(link, nullptr, 0);
  return was_stopped;
}

TEST(Ending, LeavesNothingStoppedWheneverASecondSignalComes) {
  for (const int second : {SIGTERM, SIGKILL}) {
    int tries = 0;
    while (!interrupt_the_search(second)) ASSERT_LT(++tries, 50);
  }
}

// A pseudo-terminal, and the start of a command line that makes it the controlling one.
struct Terminal {
  sys::Fd keyboard{posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC)};

  [[nodiscard]] Arguments session() const {
    unlockpt(keyboard.get());
    return redirected(formatted("<{}", ptsname(keyboard.get()))) +
           Arguments{"setsid", "-w", "--ctty"};
  }
  void press_ctrl_c() const { ASSERT_EQ(write(keyboard.get(), "\x03", 1), 1); }
};

TEST(Ending, AfterCtrlCTheCommandHasItsOwnTime) {
  const ScratchFolder folder;
  const Terminal terminal;
  // dash can sleep through a signal that comes just before a 'read', so the script polls.
  const std::string script = formatted(
      "trap 'echo saving; until [ -e {} ]; do sleep 0.05; done; exit 5' INT; echo up; while :; do "
      "sleep 0.05; done",
      folder / "saved");
  Process perfhook{terminal.session() +
                   call_counter({"-o", folder / "report", "--", "sh", "-c", script})};
  perfhook.read_line();
  terminal.press_ctrl_c();
  perfhook.await_error_text("a second Ctrl-C kills it");
  EXPECT_FALSE(reports_of({0, sys::read_file(folder / "report").value()}).empty());
  usleep(300'000);
  folder.write("saved", "");
  const Outcome outcome = perfhook.finish();
  EXPECT_EQ(outcome.status, 5);
  EXPECT_EQ(outcome.out, "saving\n");
}

// The descendants hold the test's pipes, so finish() returns only once they have all gone.
TEST(Ending, ASecondCtrlCKillsTheCommandAndItsDescendants) {
  const Terminal terminal;
  Process perfhook{terminal.session() + Arguments{"env", "--ignore-signal=INT,HUP"} +
                   call_counter({"--"}) + workload("fork [ getppid 70 say up sleep 999000 ]")};
  perfhook.read_line();
  terminal.press_ctrl_c();
  EXPECT_EQ(calls_reported(perfhook.read_line()), 70U);
  perfhook.await_error_text("a second Ctrl-C kills it");
  terminal.press_ctrl_c();
  EXPECT_EQ(perfhook.finish().status, 128 + SIGINT);
}

TEST(Ending, CtrlCReachesACommandThatMadeItsOwnProcessGroup) {
  const Terminal terminal;
  Process perfhook{terminal.session() + call_counter({"--", "timeout", "999"}) +
                   workload("say up sleep 999000")};
  perfhook.read_line();
  terminal.press_ctrl_c();
  EXPECT_EQ(perfhook.finish().status, 128 + SIGINT);
}

TEST(Ending, HangupsWriteTheReportAndArePassedOn) {
  Process perfhook{call_counter({"--"}) + workload("getppid 70 say up sleep 999000")};
  perfhook.read_line();
  kill(perfhook.pid(), SIGHUP);
  const Outcome outcome = perfhook.finish();
  EXPECT_EQ(outcome.status, 128 + SIGHUP);
  EXPECT_EQ(calls_reported(outcome.out), 70U);

  Process surviving{call_counter({"--", "env", "--ignore-signal=HUP"}) +
                    workload("getppid 70 say up wait exit 5")};
  surviving.read_line();
  kill(surviving.pid(), SIGHUP);
  EXPECT_EQ(calls_reported(surviving.read_line()), 70U);
  kill(surviving.pid(), SIGHUP);
  EXPECT_EQ(surviving.finish().status, 5);
}

TEST(Ending, UnderNohupAHangupChangesNothing) {
  Process perfhook{Arguments{"nohup"} + call_counter({"--"}) + workload("say up wait getppid 70")};
  perfhook.read_line();
  kill(perfhook.pid(), SIGHUP);
  usleep(100'000);
  EXPECT_EQ(calls_reported(perfhook.finish().out), 70U);
}

TEST(Ending, TheReportDoesNotDependOnStandardError) {
  std::array<int, 2> ends{};
  ASSERT_EQ(pipe(ends.data()), 0);
  close(ends[0]);
  const sys::Fd unread{ends[1]};
  for (const std::string& redirection :
       Arguments{formatted("2>&{}", ends[1]), "2>&-", "2>/dev/full"}) {
    const Outcome outcome =
        run(redirected(redirection) + call_counter({"--"}) + workload("getppid 70"));
    EXPECT_EQ(outcome.status, 0) << redirection;
    EXPECT_EQ(calls_reported(outcome.out), 70U) << redirection;
  }
}

TEST(Ending, TheReportReachesAFileThatIsMountedInItsPlace) {
  const ScratchFolder folder;
  const std::string inside = folder.write("container/report", "");
  in_child([&] {
    enter_private_mounts();
    const std::string outside = folder.write("report", "");
    const std::string container = folder / "container";
    ASSERT_EQ(mount(container.c_str(), container.c_str(), nullptr, MS_BIND, nullptr), 0);
    ASSERT_EQ(mount(outside.c_str(), inside.c_str(), nullptr, MS_BIND, nullptr), 0);
    for (const int flags : {0, int{MS_RDONLY}}) {
      ASSERT_EQ(mount(nullptr, container.c_str(), nullptr, MS_REMOUNT | MS_BIND | flags, nullptr),
                0);
      write_file(outside, std::string(9000, 'x'));
      EXPECT_EQ(run(call_counter({"-o", inside, "--"}) + workload("getppid 70")).status, 0);
      EXPECT_EQ(calls_reported(sys::read_file(outside).value()), 70U);
    }
  });
}

// A pipe or socket that is full of blank lines, and that a child process inherits.
class StalledStream {
 public:
  explicit StalledStream(bool is_pipe) {
    std::array<int, 2> ends{};
    EXPECT_EQ(is_pipe ? pipe(ends.data()) : socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()), 0);
    reader_ = sys::Fd{ends[0]};
    writer_ = sys::Fd{ends[1]};
    fcntl(writer_.get(), F_SETFL, O_NONBLOCK);
    const std::string page(4096, '\n');
    while (write(writer_.get(), page.data(), page.size()) > 0) continue;
    fcntl(writer_.get(), F_SETFL, 0);
  }

  [[nodiscard]] std::string fd() const { return formatted("{}", writer_.get()); }
  /// What follows the blank lines.
  std::string read_to_the_end() {
    writer_ = {};
    std::string text;
    std::array<char, 65536> chunk{};
    for (ssize_t size = 0; (size = read(reader_.get(), chunk.data(), chunk.size())) > 0;) {
      text.append(chunk.data(), size);
    }
    return text.erase(0, text.find_first_not_of('\n'));
  }

 private:
  sys::Fd reader_;
  sys::Fd writer_;
};

TEST(Ending, AStalledPipeHoldsUpNeitherTheDeadlineNorTheReport) {
  Process app{workload("say ready wait getppid 70 say done wait")};
  app.read_line();
  StalledStream stream{/*is_pipe=*/true};
  Process perfhook{redirected(">&" + stream.fd()) +
                   call_counter({"-I", "10ms", "-d", "1s", "-p", formatted("{}", app.pid())})};
  perfhook.await_error_text("Attached");
  app.resume();
  EXPECT_EQ(perfhook.finish().status, 0);
  EXPECT_EQ(calls_reported(stream.read_to_the_end()), 70U);
}

TEST(Ending, WhatAStalledReaderLeavesAfterSigtermIsSaved) {
  const ScratchFolder folder;
  StalledStream stream{/*is_pipe=*/false};
  Process perfhook{Arguments{"env", "TMPDIR=" + folder.path()} +
                   redirected("3>&1 >&" + stream.fd()) + call_counter({"-I", "10ms", "--"}) +
                   redirected(">&3") + workload("tid wait sleep 999000")};
  const int command = std::stoi(perfhook.read_line());
  usleep(100'000);
  kill(perfhook.pid(), SIGTERM);
  EXPECT_TRUE(comes_true([&] { return state_of(command) == 'Z'; }));
  const Outcome outcome = perfhook.finish();
  EXPECT_EQ(outcome.status, 1);
  const std::string rest = folder / sys::list_directory(folder.path()).value().at(0);
  EXPECT_TRUE(contains(outcome.err, "the rest of the report is in '" + rest));
  const std::string whole = stream.read_to_the_end() + sys::read_file(rest).value();
  EXPECT_GE(reports_of({0, whole}).size(), 2U);
}

TEST(Ending, AStalledStandardErrorDoesNotHoldUpTheDeadline) {
  const StalledStream stream{/*is_pipe=*/true};
  const Outcome outcome = run(redirected("2>&" + stream.fd()) + call_counter({"-d", "50ms", "--"}) +
                              workload("sleep 999000"));
  EXPECT_EQ(rows_of(report_of(outcome), "counters").size(), 1U);
}

}  // namespace
}  // namespace perfhook::test
