#include <gtest/gtest.h>

#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <set>

#include "support/process.hpp"

namespace {

std::set<std::string> open_descriptors() {
  std::set<std::string> found;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    const std::string file = std::filesystem::read_symlink(entry);
    const bool is_this_listing = file.starts_with("/proc/") && file.ends_with("/fd");
    if (!is_this_listing) found.insert(entry.path().filename().string() + " -> " + file);
  }
  return found;
}

class DescriptorLeakCheck : public testing::EmptyTestEventListener {
  void OnTestStart(const testing::TestInfo& /*test*/) override { before_ = open_descriptors(); }

  void OnTestEnd(const testing::TestInfo& /*test*/) override {
    for (const std::string& descriptor : open_descriptors()) {
      if (!before_.contains(descriptor)) ADD_FAILURE() << "leaked descriptor " << descriptor;
    }
  }

  std::set<std::string> before_;
};

}  // namespace

int main(int argc, char** argv) {
  setenv("RC_PARAMS", "seed=1", /*replace=*/0);
  std::signal(SIGPIPE, SIG_IGN);
  // Within a chroot, the program's own path is no longer usable from a new mount namespace.
  perfhook::test::asset("");
  testing::InitGoogleTest(&argc, argv);
  testing::UnitTest::GetInstance()->listeners().Append(new DescriptorLeakCheck);
  return RUN_ALL_TESTS();
}
