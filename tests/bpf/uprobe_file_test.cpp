#include <sys/mount.h>
#include <perfhook/bpf.hpp>

#include <filesystem>

#include "bpf/exits_program.hpp"
#include "support/child.hpp"
#include "support/scratch.hpp"

namespace perfhook::test {
namespace {

namespace fs = std::filesystem;

/// A copy of programs/exits, and a shell that is the target and runs what it is told to.
class Deployment {
 public:
  Deployment() { fs::copy_file(asset("exits"), app); }

  [[nodiscard]] Target tree() const { return Target::process(shell_.pid()); }
  /// Runs `app` with 10 calls of exit_inner(), and gives what it printed.
  std::string run_app() {
    shell_.resume();
    return shell_.read_line();
  }
  void replace_app(const char* with) const {
    fs::copy_file(asset(with), app + ".new");
    fs::rename(app + ".new", app);
  }

  ScratchFolder folder;
  std::string app = folder / "app";

 private:
  // The line comes only once the program has ended, and its file is no longer busy.
  Process shell_{{"sh", "-c", "while read x; do echo $(" + app + " pointer 10); done"}};
};

TEST(ProbedFileLive, AReplacementIsFollowedAndOnlyARealGapIsReported) {
  Deployment deployed;
  const ProbeCounts counts{"on_entry"};
  auto attached = counts.attach(exits_hook("exit_inner", deployed.app), deployed.tree());
  EXPECT_EQ(deployed.run_app(), "pointer 55");
  deployed.replace_app("exits_rebuilt");
  attached.refresh();
  EXPECT_EQ(deployed.run_app(), "pointer 55");
  EXPECT_EQ(counts.hits(), 20);
  EXPECT_EQ(attached.hook_loss().handler_skipped(), 0) << notes_of(attached);

  deployed.replace_app("exits");
  EXPECT_EQ(deployed.run_app(), "pointer 55");
  EXPECT_TRUE(contains(notes_of(attached), "probed only a moment later"));
  EXPECT_EQ(attached.hook_loss().handler_skipped(), std::nullopt);
}

TEST(ProbedFileLive, AWriterWaitsUntilTheProbesHaveLeft) {
  Deployment deployed;
  const ProbeCounts counts{"on_entry"};
  auto attached = counts.attach(exits_hook("exit_inner", deployed.app), deployed.tree());
  attached.refresh();
  EXPECT_EQ(deployed.run_app(), "pointer 55");
  // The program starts before any refresh() could see that the file has changed.
  Process writer{{"sh", "-c",
                  "cat " + asset("exits_rebuilt") + " >" + deployed.app + " && " + deployed.app +
                      " pointer 10"}};
  const auto has_left = [&] { return contains(notes_of(attached), "while it was being written"); };
  for (int i = 0; i < 3000 && !has_left(); ++i) usleep(10'000);
  EXPECT_TRUE(has_left());
  EXPECT_EQ(writer.finish().out, "pointer 55\n");
  attached.refresh();
  EXPECT_EQ(deployed.run_app(), "pointer 55");
  EXPECT_EQ(counts.hits(), 20);
  EXPECT_EQ(attached.hook_loss().handler_skipped(), std::nullopt);
}

TEST(ProbedFile, ProbesStayOutUntilAWriterHasClosedTheFile) {
  Deployment deployed;
  // Long enough for the file to count as complete by its age.
  sleep(3);
  const ProbeCounts counts{"on_entry"};
  auto attached = counts.attach(exits_hook("exit_inner", deployed.app), deployed.tree());
  attached.refresh();
  EXPECT_EQ(deployed.run_app(), "pointer 55");
  Process writer{{"sh", "-c", "exec 3>>" + deployed.app + "; echo open; read x"}};
  const auto has_left = [&] { return contains(notes_of(attached), "while it was being written"); };
  for (int i = 0; i < 3000 && !has_left(); ++i) usleep(10'000);
  EXPECT_EQ(writer.read_line(), "open");
  attached.refresh();
  EXPECT_EQ(attached.files(), Arguments{});
  writer.finish();
  attached.refresh();
  EXPECT_EQ(deployed.run_app(), "pointer 55");
  EXPECT_EQ(counts.hits(), 20);
  EXPECT_FALSE(contains(notes_of(attached), "probed only a moment later"));
}

TEST(ProbedFile, AReplacementIsNotProbedOnceTheTargetHasEnded) {
  for (const bool runs_it : {false, true}) {
    const Deployment deployed;
    Process target{{"sh", "-c", "read x; " + (runs_it ? deployed.app : "true")}};
    const ProbeCounts counts{"on_entry"};
    auto attached =
        counts.attach(exits_hook("exit_inner", deployed.app), Target::process(target.pid()));
    if (contains(notes_of(attached), "slowed too")) GTEST_SKIP() << notes_of(attached);
    deployed.replace_app("exits_rebuilt");
    target.finish();
    attached.refresh();
    const std::string notes = notes_of(attached);
    EXPECT_FALSE(contains(notes, "slowed too"));
    EXPECT_FALSE(contains(notes, "have followed"));
    EXPECT_EQ(static_cast<bool>(contains(notes, "ended before the new")), runs_it) << notes;
  }
}

TEST(ProbedFile, AnOffsetIsNotCarriedOverToAnotherBuild) {
  Deployment deployed;
  const ProbeCounts counts{"on_entry"};
  const auto inner = symbols::ElfFile::open(deployed.app).resolve("exit_inner").front();
  auto attached =
      bpf::Uprobe{deployed.app, inner.offset()}.target(deployed.tree()).attach(counts.object);
  deployed.replace_app("exits_rebuilt");
  attached.refresh();
  EXPECT_EQ(deployed.run_app(), "pointer 55");
  EXPECT_EQ(counts.hits(), 0);
  EXPECT_TRUE(contains(notes_of(attached), "holds only for one build"));
}

TEST(ProbedFile, ARunningTargetsOwnFileIsProbedThoughItsNameLeadsToANewerOne) {
  const ScratchFolder folder;
  for (const char* version : {"1", "2"}) {
    fs::create_directory(folder / version);
    fs::copy_file(asset("exits"), folder / version + "/app");
  }
  HeldExits linked{{"pointer", "3"}, folder / "1/app"};
  fs::create_symlink("2", folder / "current");
  HeldExits replaced{{"pointer", "40"}, folder / "2/app"};
  fs::remove(folder / "2/app");
  fs::copy_file(asset("exits_rebuilt"), folder / "2/app");

  const ProbeCounts counts{"on_entry"};
  const auto by_link =
      counts.attach(exits_hook("exit_inner", folder / "current/app"), linked.tree());
  const auto by_relative_path = counts.attach(
      exits_hook("exit_inner", "./" + fs::relative(folder / "2/app").string()), replaced.tree());
  EXPECT_EQ(by_link.files(), (Arguments{folder / "2/app", folder / "1/app"}));
  linked.output();
  replaced.output();
  EXPECT_EQ(counts.hits(), 43);
}

TEST(ProbedFile, ATargetsOwnCopyOfALibraryIsProbedByAShortNameAndNotedBesideAPath) {
  const ScratchFolder folder;
  for (const char* name : {"probed_pie", "libprobed.so"}) fs::copy_file(asset(name), folder / name);
  const ProbeCounts by_name{"on_entry"};
  const ProbeCounts by_path{"on_entry"};
  const std::string script =
      "echo; read x; exec " + folder / "probed_pie" + " say ready wait library 5";
  Process target{
      {"env", "LD_PRELOAD=" + asset("libprobed.so"), "sh", "-c", "unset LD_PRELOAD; " + script}};
  target.read_line();
  const Target tree = Target::process(target.pid());
  auto named = by_name.attach("uprobe:libprobed:library_function", tree);
  target.resume();
  EXPECT_EQ(target.read_line(), "ready");
  named.refresh();
  const auto pathed = by_path.attach("uprobe:" + asset("libprobed.so") + ":library_function", tree);
  EXPECT_EQ(target.finish().status, 0);
  EXPECT_EQ(by_name.hits(), 5);
  EXPECT_TRUE(contains(notes_of(named), "The target loaded '" + folder / "libprobed.so"));
  EXPECT_EQ(by_path.hits(), 0);
  EXPECT_TRUE(contains(notes_of(pathed), "which is not probed"));
}

TEST(ProbedFile, ACopyUpOnAnOverlayIsFollowed) {
  in_child([] {
    enter_private_mounts();
    const ScratchFolder folder;
    ASSERT_EQ(mount("none", folder.path().c_str(), "tmpfs", 0, nullptr), 0);
    for (const char* layer : {"lower", "upper", "work", "merged"})
      fs::create_directory(folder / layer);
    fs::copy_file(asset("exits"), folder / "lower/app");
    const std::string layers = formatted("lowerdir={},upperdir={},workdir={}", folder / "lower",
                                         folder / "upper", folder / "work");
    ASSERT_EQ(mount("none", (folder / "merged").c_str(), "overlay", 0, layers.c_str()), 0);
    const std::string app = folder / "merged/app";
    const ProbeCounts counts{"on_entry"};
    auto attached = counts.attach(exits_hook("exit_inner", app), Target::process(getpid()));
    run({app, "pointer", "1"});
    usleep(20'000);  // Times of birth are as coarse as the timer's tick.
    fs::permissions(app, fs::perms::owner_all);
    attached.refresh();
    run({app, "pointer", "10"});
    EXPECT_EQ(counts.hits(), 11);
    umount2(folder.path().c_str(), MNT_DETACH);
  });
}

TEST(ProbedFileLive, ItsFileSystemCanBeUnmounted) {
  in_child([] {
    enter_private_mounts();
    const ScratchFolder folder;
    ASSERT_EQ(mount("none", folder.path().c_str(), "tmpfs", 0, nullptr), 0);
    fs::copy_file(asset("exits"), folder / "app");
    const ProbeCounts counts{"on_entry"};
    auto attached =
        counts.attach(exits_hook("exit_inner", folder / "app"), Target::process(getpid()));
    attached.refresh();
    run({folder / "app", "pointer", "4"});
    EXPECT_EQ(umount(folder.path().c_str()), 0);
    EXPECT_EQ(counts.hits(), 4);
  });
}

TEST(ProbedFileLive, CodeThatMovesToAnonymousMemoryIsWarnedOf) {
  const std::string hook = "uprobe:" + asset("self_moving") + ":moved_function";
  const ProbeCounts counts{"on_entry"};
  Process running{{asset("self_moving")}};
  running.read_line();
  EXPECT_TRUE(
      contains(notes_of(counts.attach(hook, Target::process(running.pid()))), "no probe is hit"));
  EXPECT_EQ(running.finish().status, 0);

  Command command{{"sh", "-c", "ulimit -c 0; exec $0 </dev/null >/dev/null", asset("self_moving")}};
  const auto attached = counts.attach(hook, command.target());
  EXPECT_TRUE(contains(notes_of(attached), "makes memory executable"));
  command.start();
  command.wait();
  EXPECT_TRUE(contains(notes_of(attached), "A process moved code of"));
}

}  // namespace
}  // namespace perfhook::test
