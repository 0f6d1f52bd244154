#include <sched.h>

#include "stress/attach_paths.hpp"
#include "support/child.hpp"
#include "support/feature.hpp"

namespace perfhook::test {
namespace {

using Forks = testing::TestWithParam<AttachPath>;

TEST_P(Forks, LeaveAHandleToItsMaker) {
  const AttachPath& path = GetParam();
  if (path.feature != nullptr) {
    REQUIRE_FEATURE(path.feature);
  }
  on_stage([&](Stage& stage) {
    RoundCount count = path.prepare(stage)();
    // Both this process and its child have the pid 1.
    ASSERT_EQ(unshare(CLONE_NEWPID), 0);
    in_child([&] {
      EXPECT_EQ(getpid(), 1);
      count = nullptr;
    });
    stage.play();
    EXPECT_EQ(count(), path.rounds);
  });
}

INSTANTIATE_TEST_SUITE_P(Each, Forks, testing::ValuesIn(attach_paths()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace perfhook::test
