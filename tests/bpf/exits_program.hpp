#pragma once

#include <perfhook/command.hpp>

#include "bpf/probe_counts.hpp"

namespace perfhook::test {

/// A copy of programs/exits that has started, and waits before it does its steps.
class HeldExits : public Process {
 public:
  explicit HeldExits(const Arguments& steps, const std::string& program = asset("exits"))
      : Process(Arguments{program, "wait"} + steps) {
    read_line();
  }

  [[nodiscard]] Target tree() const { return Target::process(pid()); }
  /// Lets it run to its end, and gives what its steps printed.
  std::string output() {
    const Outcome outcome = finish();
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return outcome.out.substr(outcome.out.starts_with("waiting\n") ? 8 : 0);
  }
};

inline std::string exits_hook(std::string_view function, const std::string& file = asset("exits")) {
  return formatted("uprobe:{}:{}", file, function);
}

}  // namespace perfhook::test
