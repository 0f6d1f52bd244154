#pragma once

#include <perfhook/event.hpp>
#include <perfhook/target.hpp>

#include <cstdint>
#include <functional>

#include "support/process.hpp"
#include "support/scratch.hpp"

namespace perfhook::test {

/// Two copies of programs/every_hook: the target, in a cgroup of its own, and a bystander.
class Stage {
 public:
  /// The rounds of one play(), in the target's first thread and in all of its tasks.
  static constexpr uint64_t thread_rounds = 1;
  static constexpr uint64_t all_rounds = 111;

  Stage();

  [[nodiscard]] Target thread() const { return Target::thread(target_.pid()); }
  [[nodiscard]] Target process() const { return Target::process(target_.pid()); }
  [[nodiscard]] Target cgroup() const { return Target::cgroup(cgroup_.path()); }
  /// Happens once in each of the target's rounds.
  [[nodiscard]] Event stores() const;

  /// Has both do their rounds. True if either carries a probe.
  bool play();

 private:
  ScratchCgroup cgroup_;
  Process target_;
  Process bystander_;
  uint64_t watched_ = 0;
};

/// Runs checks in a new pid namespace with its own /proc, so that other processes on the machine
/// change nothing that an attach does.
void on_stage(const std::function<void(Stage&)>& checks);

}  // namespace perfhook::test
