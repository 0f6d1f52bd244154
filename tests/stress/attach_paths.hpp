#pragma once

#include <functional>
#include <ostream>
#include <string>
#include <vector>

#include "stress/stage.hpp"

namespace perfhook::test {

/// Owns something that is attached, and tells how many of the stage's rounds it has seen.
using RoundCount = std::function<uint64_t()>;
using Attach = std::function<RoundCount()>;

/// One way through the library to something attached.
struct AttachPath {
  std::string name;
  /// Does what comes before the attach, such as loading the object.
  std::function<Attach(const Stage&)> prepare;
  /// Whether it takes tens of milliseconds, to load programs or to wait for the kernel.
  bool is_slow = true;
  uint64_t rounds = Stage::all_rounds;
  /// What the machine needs for it, if anything.
  const char* feature = nullptr;

  friend std::ostream& operator<<(std::ostream& out, const AttachPath& path) {
    return out << path.name;
  }
};

std::vector<AttachPath> attach_paths();

}  // namespace perfhook::test
