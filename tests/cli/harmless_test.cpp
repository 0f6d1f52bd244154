#include <dlfcn.h>

#include <csignal>
#include <filesystem>

#include "base/text.hpp"
#include "cli/tool.hpp"
#include "support/feature.hpp"
#include "support/scratch.hpp"
#include "sys/file.hpp"

namespace perfhook::test {
namespace {

// What programs/ordinary prints when nothing measures it, and its status.
constexpr std::string_view ordinary_output = R"(throws: caught 8, destroyed 25
throws: status 3
panics: caught 6, dropped 21
panics: status 101
jumps: 10 long, 10 from handlers, 10 turns, child 10
jumps: status 0
loads: found 3, and main has 3 callers
loads: status 0
daemon: leads a session
daemon: status 0
jumps: 10 long, 10 from handlers, 10 turns, child 10
unmount: status 0
bash: caught a signal
bash: status 1 of an error, and 5! is 120
)";
constexpr int ordinary_status = 7;

uint64_t calls_timed_in(const Value& latency, const char* comm) {
  return value_of(latency, "latency", Value::Record{{"comm", comm}}).at("count").as_unsigned();
}

/// Runs the ordinary programs on a copy of libc, so that probes in it reach nothing else.
class Harmless : public testing::Test {
 protected:
  void SetUp() override {
    REQUIRE_FEATURE("tools");
    Dl_info libc{};
    ASSERT_NE(dladdr(dlsym(RTLD_DEFAULT, "gnu_get_libc_version"), &libc), 0);
    std::filesystem::copy_file(libc.dli_fname, folder_ / "libc.so.6");
    std::filesystem::create_directory(folder_ / "disk");
  }

  [[nodiscard]] std::string in_libc(std::string_view functions) const {
    return formatted("{}:{}", folder_ / "libc.so.6", functions);
  }

  [[nodiscard]] Arguments programs() const {
    return {"env", "LD_LIBRARY_PATH=" + folder_.path(), asset("ordinary"), folder_ / "disk"};
  }

  void expect_unharmed_bystander() const {
    Process bystander{programs()};
    EXPECT_EQ(bystander.read_line(), "ready");
    expect_as_alone(bystander.finish(), "bystander");
  }

  /// Has `command` launch the programs while a bystander runs them too, and gives its report.
  [[nodiscard]] Value launch_under(const Arguments& command) const {
    Process target{command + Arguments{"--format", "json", "-o", folder_ / "report", "--"} +
                   programs()};
    EXPECT_EQ(target.read_line(), "ready");
    expect_unharmed_bystander();
    expect_as_alone(target.finish(), "target");
    return parse_json(sys::read_file(folder_ / "report").value_or(""));
  }

  static void expect_as_alone(const Outcome& outcome, std::string_view role) {
    EXPECT_EQ(outcome.out, ordinary_output) << "as the " << role << '\n' << outcome.err;
    EXPECT_EQ(outcome.status, ordinary_status) << "as the " << role;
  }

  [[nodiscard]] const ScratchFolder& folder() const { return folder_; }

 private:
  ScratchFolder folder_;
};

TEST_F(Harmless, OrdinaryProgramsWorkAlone) { expect_unharmed_bystander(); }

TEST_F(Harmless, OrdinaryProgramsWorkUnderEventsAndSystemCallHooks) {
  for (const auto& [command, table] : std::vector<std::pair<Arguments, const char*>>{
           {{"stat", "-e", "page-faults", "--by", "comm"}, "counters"},
           {{"sample", "-e", "page-faults", "-c", "10"}, "samples"},
           {{"profile", "-e", "page-faults", "-c", "10"}, "stacks"},
           {{"count", "syscall:write", "--by", "comm,stack"}, "count"},
           {{"latency", "syscall:write", "--by", "comm"}, "latency"}}) {
    SCOPED_TRACE(command.front());
    EXPECT_GT(rows_of(launch_under(tool(command)), table).size(), 5U);
  }
}

TEST_F(Harmless, OrdinaryProgramsWorkWhileEveryFunctionOfLibcIsTimed) {
  const Value report = launch_under(tool({"latency", "uprobe:" + in_libc("*"), "--by", "comm"}));
  for (const char* name : {"ordinary", "ordinary_throws", "ordinary_panics", "ordinary_jumps",
                           "ordinary_loads", "ordinary_daemon", "umount"}) {
    EXPECT_GT(calls_timed_in(report, name), 10U) << name;
  }
}

TEST_F(Harmless, OrdinaryProgramsWorkWhileTheFunctionsThatThrowAreTimed) {
  for (const char* name : {"ordinary_throws", "ordinary_panics"}) {
    const std::string hook = formatted("uprobe:{}:ordinary_parse", asset(name));
    EXPECT_EQ(calls_timed_in(launch_under(tool({"latency", hook, "--by", "comm"})), name), 15U);
  }
}

TEST_F(Harmless, OrdinaryProgramsWorkWithStacksTakenAtEachSwitchOfContext) {
  const Value report =
      launch_under(tool({"count", "uretprobe:" + in_libc("swapcontext"), "--by", "stack"}));
  uint64_t returns = 0;
  for (const Value& row : rows_of(report, "count")) returns += row.at("value").as_unsigned();
  // ordinary_jumps runs twice. Of its 20 switches, the first starts the coroutine.
  EXPECT_GE(returns, 2 * 19U);
}

TEST_F(Harmless, OrdinaryProgramsWorkUnderAHandlerOnTheReturnsOfSetjmp) {
  const Value report = launch_under(tool(
      {"run", asset("run_probes.bpf.o"), "--attach", "on_probe=uretprobe:" + in_libc("*setjmp")}));
  // ordinary_jumps runs twice and makes two calls; bash makes more.
  EXPECT_GT(value_of(report, ".bss", 0).at("probe_hits").as_unsigned(), 4U);
}

TEST_F(Harmless, OrdinaryProgramsWorkUnderTheExporter) {
  if (!std::filesystem::exists(tool().front() + "-serve")) GTEST_SKIP() << "it is not built";
  Process target{programs()};
  EXPECT_EQ(target.read_line(), "ready");
  const auto collector = [&](const char* name, const char* command, const std::string& hook) {
    return formatted("{}{}{}{}{}{}{}{}{}", R"({"name": ")", name, R"(", "args": [")", command,
                     R"(", ")", hook, R"(", "-p", ")", target.pid(), R"("]})");
  };
  const std::string config = folder().write(
      "serve.json", formatted("{}{},{}]}}", R"({"collectors": [)",
                              collector("sorts", "latency", "uprobe:" + in_libc("qsort")),
                              collector("returns", "count", "uretprobe:" + in_libc("_setjmp"))));
  Process exporter{tool({"serve", "--config", config, "--listen", "127.0.0.1:0"})};
  exporter.await_error_text("Attached 2 of 2 collectors");
  expect_unharmed_bystander();
  expect_as_alone(target.finish(), "target");
  kill(exporter.pid(), SIGTERM);
  EXPECT_EQ(exporter.finish().status, 0);
}

}  // namespace
}  // namespace perfhook::test
