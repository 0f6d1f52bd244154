#include <poll.h>
#include <sys/mount.h>

#include <filesystem>

#include "profile/profiled.hpp"
#include "support/child.hpp"
#include "support/expect.hpp"
#include "support/scratch.hpp"

// A profile must leave its target to run as it does alone.
namespace perfhook::profile {
namespace {

namespace fs = std::filesystem;
using test::operator+;  // NOLINT(misc-unused-using-decls)

// Where the descriptors of this process lead.
std::vector<std::string> open_files() {
  std::vector<std::string> files;
  for (const auto& entry : fs::directory_iterator("/proc/self/fd")) {
    std::error_code ignored;
    files.push_back(fs::read_symlink(entry, ignored));
  }
  return files;
}

// Profiles a workload that is on a file system of its own, and unmounts that the moment it exits.
Profile profile_and_unmount(const test::ScratchFolder& disk, const test::Arguments& launcher,
                            const std::string& program) {
  test::Arguments steps = test::workload("touch 100 say touched wait");
  steps.front() = program;
  test::Process target{test::Arguments{"sh", "-c", R"(head -c 1 >/dev/null; exec "$@")", "sh"} +
                       launcher + steps};
  ProfilerOptions options = every_fault();
  options.target = Target::process(target.pid());
  options.stacks.symbols.source_lines = true;
  // Reading the C library's debug file would take most of the test's time.
  options.stacks.symbols.debug_directories.clear();
  Profiler profiler{options};
  target.resume();
  target.read_line();
  profiler.poll(std::chrono::milliseconds{0});
  EXPECT_EQ(target.finish().status, 0);
  for (const char* folder : {"usr", "lib", "lib64"}) umount2((disk / folder).c_str(), MNT_DETACH);
  EXPECT_EQ(umount(disk.path().c_str()), 0) << testing::PrintToString(open_files());
  profiler.stop();
  return profiler.drain();
}

TEST(ProfileFootprint, AProgramsDiskCanBeUnmountedAndItsNamesAndLinesSurvive) {
  const test::ScratchFolder disk;
  test::in_child([&] {
    test::enter_private_mounts();
    ASSERT_EQ(mount("none", disk.path().c_str(), "tmpfs", 0, nullptr), 0);
    fs::copy_file(test::asset("workload"), disk / "program");
    const Profile profile = profile_and_unmount(disk, {}, disk / "program");
    EXPECT_GE(total_in(profile, ";touch_pages").samples, 100U);
    EXPECT_TRUE(std::any_of(profile.frames.begin(), profile.frames.end(), [](const Frame& frame) {
      return frame.source_file.ends_with("workload.cpp") && frame.line > 0;
    }));
  });
}

TEST(ProfileFootprint, TheDiskOfAChrootCanBeUnmounted) {
  const test::ScratchFolder disk;
  test::in_child([&] {
    test::enter_private_mounts();
    ASSERT_EQ(mount("none", disk.path().c_str(), "tmpfs", 0, nullptr), 0);
    fs::copy_file(test::asset("workload"), disk / "program");
    for (const std::string folder : {"usr", "lib", "lib64"}) {
      if (!fs::exists("/" + folder)) continue;
      fs::create_directory(disk / folder);
      ASSERT_EQ(mount(("/" + folder).c_str(), (disk / folder).c_str(), nullptr, MS_BIND, nullptr),
                0);
    }
    const Profile profile = profile_and_unmount(disk, {"chroot", disk.path()}, "/program");
    EXPECT_GE(total_in(profile, ";touch_pages").samples, 100U);
  });
}

// Deletes a program after its mapping has been reported, and before its first sample.
void expect_names_of_deleted_program(size_t padding, bool reads_while_it_lives) {
  const test::ScratchFolder folder;
  test::Arguments steps = test::workload("say ready wait getppid 7 say called wait");
  steps.front() = folder / "program";
  fs::copy_file(test::asset("workload"), steps.front());
  fs::resize_file(steps.front(), fs::file_size(steps.front()) + padding);
  test::Process target{steps};
  target.read_line();
  Profiler profiler{{.target = Target::process(target.pid()),
                     .event = events::tracepoint("syscalls", "sys_enter_getppid")}};
  fs::remove(steps.front());
  target.resume();
  target.read_line();
  if (reads_while_it_lives) profiler.poll(std::chrono::milliseconds{0});
  EXPECT_EQ(target.finish().status, 0);
  EXPECT_FALSE(test::contains(testing::PrintToString(open_files()), folder.path()));
  profiler.stop();
  EXPECT_EQ(total_in(profiler.drain(), "main;").samples, 7U);
}

TEST(ProfileFootprint, ADeletedProgramIsNotHeldOpenAndKeepsItsNames) {
  expect_names_of_deleted_program(0, false);
  expect_names_of_deleted_program(8 << 20, true);
}

TEST(ProfileFootprint, AProcessThatKeepsStartingThreadsStopsWakingTheReader) {
  test::Process target{
      test::workload("repeat 2 [ say ready wait repeat 40 [ thread [ ] join ] ] say started wait "
                     "fork [ exec [ getppid 7 ] ]")};
  target.read_line();
  Profiler profiler{{.target = Target::process(target.pid()),
                     .event = events::tracepoint("syscalls", "sys_enter_getppid")}};
  for (const int wakes : {1, 0}) {
    target.resume();
    target.read_line();
    pollfd woken{profiler.fd(), POLLIN, 0};
    EXPECT_EQ(poll(&woken, 1, 0), wakes);
    profiler.poll(std::chrono::milliseconds{0});
  }
  EXPECT_EQ(target.finish().status, 0);
  profiler.stop();
  EXPECT_EQ(total_in(profiler.drain(), "main;").samples, 7U);
}

TEST(ProfileFootprintLive, ThreadsOfALargeProcessStartUnheardAndItsChildrenKeepTheirNames) {
  constexpr size_t threads = 50;
  test::Process target{test::workload(
      "repeat " + std::to_string(threads) +
      " [ thread [ sleep 100000 ] ] thread [ say ready wait repeat 20 [ thread [ ] join ] "
      "say started wait fork [ exec [ getppid 7 ] ] join exit 0 ]")};
  target.read_line();
  Profiler profiler{{.target = Target::process(target.pid()),
                     .event = events::tracepoint("syscalls", "sys_enter_getppid")}};
  // An event for each thread is what makes the kernel's work grow with their number.
  const std::vector<std::string> files = open_files();
  EXPECT_LT(std::count(files.begin(), files.end(), "anon_inode:[perf_event]"),
            threads + CpuSet::online().size());
  target.resume();
  target.read_line();
  pollfd woken{profiler.fd(), POLLIN, 0};
  EXPECT_EQ(poll(&woken, 1, 0), 0);

  EXPECT_EQ(target.finish().status, 0);
  profiler.stop();
  EXPECT_EQ(total_in(profiler.drain(), "main;").samples, 7U);
}

}  // namespace
}  // namespace perfhook::profile
