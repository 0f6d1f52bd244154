#include <fcntl.h>
#include <sys/mount.h>

#include <array>

#include "base/text.hpp"
#include "cli/measuring_commands.hpp"
#include "support/child.hpp"
#include "support/long_form.hpp"
#include "support/scratch.hpp"
#include "sys/file.hpp"

namespace perfhook::test {
namespace {

struct Reporter {
  Arguments command;
  Arguments target;
};

// Each command in each format. All commands write the shared formats through the same code, so the
// short run gives each command only one of those.
std::vector<Reporter> reporters() {
  std::vector<Reporter> commands{{tool({"list", "cpu-clock"})}, {tool({"doctor"})}};
  for (const Arguments& command : measuring_commands()) {
    commands.push_back({command, Arguments{"--"} + workload("touch 500 getppid 1")});
  }
  std::vector<Reporter> all;
  const auto add = [&](const Reporter& one, const char* format) {
    all.push_back({one.command + Arguments{"--format", format}, one.target});
  };
  const std::array shared_formats{"text", "json", "csv"};
  for (size_t i = 0; i < commands.size(); ++i) {
    for (size_t j = 0; j < (runs_in_full() ? shared_formats.size() : 1); ++j) {
      add(commands[i], shared_formats.at((i + j) % shared_formats.size()));
    }
  }
  for (const char* format : {"folded", "svg", "pprof"}) add(commands.back(), format);
  return all;
}

// The short run shares the reporters out among the four tests.
void for_each_reporter(size_t share, const std::function<void(const Reporter&)>& check) {
  const std::vector<Reporter> all = reporters();
  for (size_t i = 0; i < all.size(); ++i) {
    if (!runs_in_full() && i % 4 != share) continue;
    SCOPED_TRACE(detail::join(all[i].command, " "));
    check(all[i]);
  }
}

void expect_write_error(const Arguments& command, const char* errno_name) {
  const Outcome outcome = run(command);
  EXPECT_EQ(outcome.status, 1) << outcome.err;
  EXPECT_TRUE(contains(outcome.err, "perfhook: cannot write"));
  EXPECT_TRUE(contains(outcome.err, formatted("({})\nhint: ", errno_name)));
}

void expect_errors_from_standard_output(const std::string& redirection, const char* errno_name,
                                        size_t share) {
  const Arguments shell{"bash", "-c", "exec \"$@\" " + redirection, "bash"};
  for (const Arguments& page : {tool({"--help"}), tool({"--version"}), tool({"serve", "--help"})}) {
    expect_write_error(shell + page, errno_name);
  }
  for_each_reporter(share, [&](const Reporter& one) {
    expect_write_error(shell + one.command + one.target, errno_name);
  });
}

TEST(OutputFailure, AFullStandardOutputIsAnError) {
  expect_errors_from_standard_output(">/dev/full", "ENOSPC", 0);
}

TEST(OutputFailure, AClosedPipeIsAnError) {
  std::array<int, 2> ends{};
  ASSERT_EQ(pipe(ends.data()), 0);
  close(ends[0]);
  const sys::Fd writer{ends[1]};
  expect_errors_from_standard_output(formatted(">&{}", writer.get()), "EPIPE", 1);
}

// Runs `check` on the path of a file that holds "old" and takes up all of its file system.
void on_a_full_disk(const std::function<void(const std::string&)>& check) {
  const ScratchFolder folder;
  in_child([&] {
    enter_private_mounts();
    ASSERT_EQ(mount("none", folder.path().c_str(), "tmpfs", 0, "nr_blocks=1"), 0);
    const std::string path = folder.write("report", "old");
    check(path);
    EXPECT_EQ(sys::read_file(path).value(), "old");
    EXPECT_EQ(sys::list_directory(folder.path()), Arguments{"report"});
  });
}

TEST(OutputFailure, AFullDiskIsAnErrorAndKeepsTheOldFile) {
  on_a_full_disk([](const std::string& path) {
    for_each_reporter(2, [&](const Reporter& one) {
      expect_write_error(one.command + Arguments{"-o", path} + one.target, "ENOSPC");
    });
  });
}

TEST(OutputFailure, AFullDiskIsAnErrorAndLeavesNoNewFile) {
  on_a_full_disk([](const std::string& path) {
    for_each_reporter(3, [&](const Reporter& one) {
      expect_write_error(one.command + Arguments{"-o", path + "2"} + one.target, "ENOSPC");
    });
  });
}

TEST(OutputFailure, ADiskThatFillsInMidReportKeepsTheOldFile) {
  const ScratchFolder folder;
  in_child([&] {
    enter_private_mounts();
    ASSERT_EQ(mount("none", folder.path().c_str(), "tmpfs", 0, "size=8k"), 0);
    const std::string path = folder.write("report", "old");
    expect_write_error(tool({"list", "syscalls:*", "-o", path}), "ENOSPC");
    EXPECT_EQ(sys::read_file(path).value(), "old");
    EXPECT_EQ(run(tool({"list", "cpu-clock", "-o", path})).status, 0);
    EXPECT_TRUE(contains(sys::read_file(path).value(), "cpu-clock"));
  });
}

}  // namespace
}  // namespace perfhook::test
