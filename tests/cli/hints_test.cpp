// Each test makes a mistake, does what the hint says, and succeeds.

#include "base/text.hpp"
#include "cli/measuring_commands.hpp"
#include "support/feature.hpp"
#include "support/long_form.hpp"

namespace perfhook::test {
namespace {

// The part of the hint from the end of `before` up to `after`.
std::string hinted(const Outcome& outcome, std::string_view before, char after) {
  const size_t found = outcome.err.find(before, outcome.err.rfind("\nhint: "));
  if (found == std::string::npos) {
    throw std::runtime_error(formatted("no hint has \"{}\" in:\n{}", before, outcome.err));
  }
  const size_t start = found + before.size();
  return outcome.err.substr(start, outcome.err.find(after, start) - start);
}

Arguments with_descriptors(const std::string& limit) { return {"prlimit", "--nofile=" + limit}; }

// False if the limit was enough.
bool follow_descriptor_hint(const Arguments& command, int limit) {
  SCOPED_TRACE(formatted("{} at {}", detail::join(command, " ").substr(0, 200), limit));
  const Outcome first = run(with_descriptors(formatted("{}", limit)) + command);
  if (first.status == 0) return false;
  const Outcome second = run(with_descriptors(hinted(first, "'ulimit -n ", '\'')) + command);
  EXPECT_EQ(second.status, 0) << first.err << second.err;
  return true;
}

// Each limit stops the command at another step. Below these, the dynamic loader may fail.
TEST(Hints, TheDescriptorLimitIsEnoughForEveryCommand) {
  const int least = 8;
  for (const Arguments& command : measuring_commands()) {
    int limit = least;
    while (follow_descriptor_hint(command + Arguments{"--", "true"}, limit)) {
      limit += runs_in_full() ? 1 : 28;
    }
    EXPECT_GT(limit, least);
  }
}

TEST(Hints, TheDescriptorLimitIsEnoughForManyEventsAndThreads) {
  Process app{workload("repeat 60 [ thread [ wait ] ] say ready wait")};
  app.read_line();
  std::string events = "page-faults";
  for (int i = 1; i < 40; ++i) events += ",page-faults";
  const Arguments target{"-p", formatted("{}", app.pid()), "-d", "1ms", "-o", "/dev/null"};
  // More than any one step of it needs, with any usual margin.
  EXPECT_TRUE(follow_descriptor_hint(tool({"stat", "-e", events}) + target, 32));
  EXPECT_TRUE(
      follow_descriptor_hint(tool({"sample", "-e", "{faults,cs}", "-c", "9"}) + target, 32));
}

TEST(Hints, ARefusedHookIsReplacedByOneThatWorks) {
  std::vector<Arguments> mistakes{{"latency", "fsync", "syscall:fsync"},
                                  {"count", "fstat", "syscall:fstat"},
                                  {"latency", "syscalls:sys_enter_fsync", "syscall:fsync"},
                                  {"latency", "syscall:fsnyc", "fsync"},
                                  {"count", "page-fualts", "page-faults"}};
  if (has_feature("no-kprobes")) {
    mistakes.push_back({"latency", "kprobe:vfs_read", "syscall:read"});
    mistakes.push_back({"count", "kprobe:vfs_read", "syscall:read"});
  }
  for (const Arguments& mistake : mistakes) {
    const std::string name = hinted(run(tool({mistake[0], mistake[1], "--", "true"})), "'", '\'');
    EXPECT_EQ(name, mistake[2]);
    const std::string hook = mistake[1].starts_with("syscall:") ? "syscall:" + name : name;
    EXPECT_EQ(run(tool({mistake[0], hook, "--", "true"})).status, 0) << hook;
  }
}

TEST(Hints, ABareFunctionIsShownAsAProbe) {
  const std::string program = asset("probed_pie");
  std::string hook = hinted(run(tool({"latency", "main", "--", "true"})), "function as '", '\'');
  hook.replace(hook.find("PATH"), 4, program);
  EXPECT_EQ(run(tool({"latency", hook, "--", "true"})).status, 0) << hook;
}

TEST(Hints, ARateIsAddedWithoutLosingTheMode) {
  const std::string event =
      hinted(run(tool({"count", "cpu-clock:u", "--", "true"})), "write ", ' ');
  EXPECT_EQ(event, "cpu-clock/period=1000000/u");
  EXPECT_EQ(run(tool({"count", event, "--", "true"})).status, 0);

  const auto attach = [](const std::string& hook) {
    return run(tool({"run", asset("run_overflows.bpf.o"), "--attach", hook, "--", "true"}));
  };
  const std::string hook = hinted(attach("on_overflow=faults:u"), "write ", ' ');
  EXPECT_EQ(hook, "on_overflow=page-faults/period=1000000/u");
  EXPECT_EQ(attach(hook).status, 0);
}

}  // namespace
}  // namespace perfhook::test
