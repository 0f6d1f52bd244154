// A launched command holds the test's pipes, so finish() returns only once that has gone too.

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <array>
#include <csignal>

#include "base/text.hpp"
#include "cli/measuring_commands.hpp"
#include "support/holdings.hpp"
#include "support/long_form.hpp"
#include "support/scratch.hpp"
#include "sys/file.hpp"

namespace perfhook::test {
namespace {

constexpr std::array interruptions{SIGINT, SIGTERM, SIGKILL};

// The short run gives each command one of the signals.
void for_each_interruption(const std::function<void(const Arguments&, int signal)>& check) {
  size_t turn = 0;
  for (const Arguments& command : measuring_commands()) {
    for (size_t i = 0; i < (runs_in_full() ? interruptions.size() : 1); ++i) {
      const int signal = interruptions.at(turn++ % interruptions.size());
      SCOPED_TRACE(formatted("{} and SIG{}", command[1], sigabbrev_np(signal)));
      check(command + Arguments{"--format", "json"}, signal);
    }
  }
}

// One process keeps every hook busy, and another keeps forking.
Arguments busy_command() {
  const std::string busy = "repeat 9999999 [ touch 20 getppid 20 ]";
  return Arguments{"--"} + workload("touch 200 getppid 1 fork [ " + busy +
                                    " ] say up repeat 9999999 [ fork [ touch 20 ] join ]");
}

TEST(Interruption, UnderLoadLeavesNothingAttachedAndEndsTheCommand) {
  for_each_interruption([](const Arguments& command, int signal) {
    const ScratchFolder folder;
    const std::string path = folder.write("report", "old");
    Process perfhook{command + Arguments{"-o", path} + busy_command()};
    perfhook.read_line();
    const std::vector<BpfObjectId> objects = bpf_objects_of(perfhook.pid());
    EXPECT_EQ(objects.empty(), command[1] == "sample");
    kill(perfhook.pid(), signal);

    // After SIGKILL the command runs on, and must not be what holds them.
    EXPECT_TRUE(come_to_be_freed(objects));
    if (signal == SIGKILL) kill(-perfhook.pid(), SIGTERM);
    const Outcome outcome = perfhook.finish();
    EXPECT_EQ(outcome.status, 128 + signal) << outcome.err;
    EXPECT_EQ(sys::list_directory(folder.path()), Arguments{"report"});
    if (signal != SIGKILL) {
      EXPECT_FALSE(reports_of({0, sys::read_file(path).value()}).empty());
    }
  });
}

bool is_writing_to_standard_error(int pid) {
  return sys::read_file(formatted("/proc/{}/syscall", pid))
      .value()
      .starts_with(formatted("{} 0x2 ", SYS_write));
}

// A full pipe stops perfhook at its first words, between the attach and the command's start.
TEST(Interruption, WhileTheCommandIsHeldEndsItUnrun) {
  for (const int signal : interruptions) {
    const ScratchFolder folder;
    const std::string pipe = folder / "pipe";
    ASSERT_EQ(mkfifo(pipe.c_str(), 0600), 0);
    const sys::Fd full{open(pipe.c_str(), O_RDWR | O_NONBLOCK | O_CLOEXEC)};
    std::string page(4096, 'x');
    while (write(full.get(), page.data(), page.size()) > 0) continue;

    Process perfhook{Arguments{"sh", "-c", "exec \"$@\" 2>$0", pipe} +
                     measuring_commands().front() + Arguments{"--"} + workload("say started")};
    for (int tries = 0; !is_writing_to_standard_error(perfhook.pid()); usleep(2000)) {
      ASSERT_LT(++tries, 60'000);
    }
    const std::vector<BpfObjectId> objects = bpf_objects_of(perfhook.pid());
    EXPECT_FALSE(objects.empty());
    kill(perfhook.pid(), signal);
    while (read(full.get(), page.data(), page.size()) > 0) continue;

    const Outcome outcome = perfhook.finish();
    EXPECT_EQ(outcome.status, 128 + signal);
    EXPECT_EQ(outcome.out, "");
    EXPECT_TRUE(come_to_be_freed(objects));
  }
}

// Wherever in the start-up a signal lands, the outcome must be the same.
TEST(Interruption, AtAnyMomentOfTheStartLeavesNoCommandBehind) {
  for_each_interruption([](const Arguments& command, int signal) {
    // The short run tries 100, 20, 4 and 0.8 ms.
    for (int microseconds = runs_in_full() ? 300'000 : 100'000; microseconds >= 500;
         microseconds = runs_in_full() ? microseconds * 2 / 3 : microseconds / 5) {
      Process perfhook{command + Arguments{"--"} +
                       workload(signal == SIGKILL ? "wait" : "sleep 999000")};
      usleep(microseconds);
      kill(perfhook.pid(), signal);
      // Closing its input ends a `wait` that has begun, but not a command that is still held.
      const Outcome outcome = perfhook.finish();
      EXPECT_EQ(outcome.status, 128 + signal) << "after " << microseconds << " us: " << outcome.err;
    }
  });
}

}  // namespace
}  // namespace perfhook::test
