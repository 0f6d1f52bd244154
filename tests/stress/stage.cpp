#include "stress/stage.hpp"

#include <gtest/gtest.h>
#include <sched.h>
#include <sys/mount.h>

#include "support/child.hpp"

namespace perfhook::test {

Stage::Stage() : target_({asset("every_hook")}), bystander_({asset("every_hook")}) {
  const std::string line = target_.read_line();
  watched_ = std::stoull(line, nullptr, 16);
  cgroup_.add(target_.pid());
  cgroup_.add(std::stoi(line.substr(line.find(' '))));
  bystander_.read_line();
}

Event Stage::stores() const { return events::breakpoint(watched_, events::Access::write, 8); }

bool Stage::play() {
  target_.resume();
  const bool is_probed = target_.read_line() != "done";
  bystander_.resume();
  return bystander_.read_line() != "done" || is_probed;
}

void on_stage(const std::function<void(Stage&)>& checks) {
  in_child([&] {
    enter_private_mounts();
    ASSERT_EQ(unshare(CLONE_NEWPID), 0);
    in_child([&] {
      ASSERT_EQ(mount("proc", "/proc", "proc", 0, nullptr), 0);
      Stage stage;
      checks(stage);
    });
  });
}

}  // namespace perfhook::test
