#include <sys/utsname.h>
#include <sys/wait.h>
#include <perfhook/bpf.hpp>

#include <algorithm>
#include <csignal>
#include <set>

#include "bpf/exits_program.hpp"
#include "support/child.hpp"
#include "support/scratch.hpp"
#include "sys/file.hpp"
#include "sys/tracefs.hpp"

namespace perfhook::test {
namespace {

bool kernel_is_at_least(int major, int minor) {
  utsname system{};
  uname(&system);
  char* rest = nullptr;
  const long found = std::strtol(system.release, &rest, 10);
  return std::pair{found, std::strtol(rest + 1, nullptr, 10)} >=
         std::pair<long, long>{major, minor};
}

std::set<std::string> uprobe_definitions() {
  const std::string text = sys::read_file("uprobe_events", sys::Tracefs{}.directory()).value();
  const auto lines = perfhook::detail::split(text, '\n');
  return {lines.begin(), lines.end()};
}

TEST(ConfinementLive, EveryDescendantIsCountedAndABystanderHasNoTrapOrANoteSaysSo) {
  HeldExits target{{"peek", "1", "family", "20", "tail", "1"}};
  HeldExits earlier{{"peek", "1"}};
  const ProbeCounts counts{"on_entry"};
  const auto attached = counts.attach(exits_hook("exit_inner"), target.tree());
  const bool is_confined = kernel_is_at_least(6, 12);
  EXPECT_EQ(static_cast<bool>(contains(notes_of(attached), "outside the target are slowed")),
            !is_confined);
  EXPECT_EQ(earlier.output(), is_confined ? "peek 0\n" : "peek 1\n");
  EXPECT_EQ((HeldExits{{"peek", "1"}}.output()), is_confined ? "peek 0\n" : "peek 1\n");
  EXPECT_TRUE(contains(target.output(), "peek 1"));
  EXPECT_EQ(counts.hits(), 22);
}

TEST(ConfinementLive, ABystanderThatThrowsThroughATimedFunctionLivesOn) {
  HeldExits target{{"throw", "5"}};
  const bpf::Latency latency{bpf::Hook::parse(exits_hook("exit_[tp][ho]*")),
                             {.target = target.tree()}};
  EXPECT_EQ((HeldExits{{"throw", "20", "through", "20"}}.output()), "throw 18\nthrough 18\n");
}

TEST(Confinement, ACgroupsProbeSaysThatItSlowsOthers) {
  const ScratchCgroup cgroup;
  HeldExits target{{"tail", "4"}};
  cgroup.add(target.pid());
  const ProbeCounts counts{"on_entry"};
  const auto attached = counts.attach(exits_hook("exit_tail"), Target::cgroup(cgroup.path()));
  target.output();
  EXPECT_EQ(counts.hits(), 4);
  EXPECT_TRUE(contains(notes_of(attached), "slowed too while they run the probed code"));
}

TEST(ConfinementLive, TheDefinitionsOfAKilledRunAreSweptUpAndThoseOfALiveOneStay) {
  // Elsewhere, other runs of perfhook may add definitions or sweep them up.
  REQUIRE_FEATURE("guest");
  HeldExits target{{"pointer", "6"}};
  const auto attach = [&](const ProbeCounts& counts) {
    return bpf::Hook::parse(exits_hook("exit_pointer"))
        .on_return()
        .attach(counts.object, "", target.tree());
  };
  const ProbeCounts counts{"on_return"};
  const std::set<std::string> at_first = uprobe_definitions();
  std::optional live{attach(counts)};
  const std::set<std::string> with_live = uprobe_definitions();
  const int killed = fork();
  if (killed == 0) {
    const ProbeCounts others{"on_return"};
    const auto attached = attach(others);
    raise(SIGKILL);
  }
  waitpid(killed, nullptr, 0);
  EXPECT_GT(uprobe_definitions().size(), with_live.size());
  static_cast<void>(ProbeCounts{"on_entry"}.attach(exits_hook("exit_empty"), Target{}));
  EXPECT_EQ(uprobe_definitions(), with_live);
  target.output();
  EXPECT_EQ(counts.hits(), 6);
  live.reset();
  EXPECT_TRUE(std::ranges::includes(at_first, uprobe_definitions()));
}

TEST(Confinement, ASetuidProgramIsCountedOrItsEscapeIsNoted) {
  const ScratchFolder folder;
  const std::string program = folder / "app";
  const std::string launcher = folder / "env";
  ASSERT_EQ(run({"install", "-m", "4755", "-o", "65534", asset("exits"), program}).status, 0);
  ASSERT_EQ(run({"install", "-m", "4755", "-o", "65534", "/usr/bin/env", launcher}).status, 0);
  const auto count = [](const Arguments& line, const std::string& file) {
    Command command{line};
    const ProbeCounts counts{"on_entry"};
    const auto attached = counts.attach(exits_hook("exit_empty", file), command.target());
    command.start();
    EXPECT_EQ(command.wait(), 0);
    return std::tuple{counts.hits(), notes_of(attached), attached.hook_loss().handler_skipped()};
  };
  EXPECT_EQ(std::get<0>(count({program, "empty", "9"}, program)), 9);
  ASSERT_EQ(run({"chmod", "755", program, folder.path()}).status, 0);
  const auto [hits, notes, skipped] = count({launcher, program, "empty", "9"}, program);
  EXPECT_TRUE(contains(notes, "took the probes out of 'env'"));
  EXPECT_EQ(skipped, std::nullopt);
}

}  // namespace
}  // namespace perfhook::test
