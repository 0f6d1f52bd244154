#pragma once

#include <sys/syscall.h>
#include <perfhook/bpf/hook.hpp>
#include <perfhook/bpf/object.hpp>

#include <string>
#include <vector>

#include "base/text.hpp"
#include "support/expect.hpp"
#include "support/feature.hpp"
#include "support/process.hpp"

namespace perfhook::test {

/// One handler of tests/handlers/probe_*.bpf.c, and what it has counted.
class ProbeCounts {
 public:
  explicit ProbeCounts(const std::string& handler, const std::string& file = "probe_counts")
      : object(load(handler, file)) {}

  [[nodiscard]] uint64_t hits() const { return object.global<uint64_t>("hits").get(); }
  [[nodiscard]] uint64_t sum() const { return object.global<uint64_t>("sum").get(); }
  [[nodiscard]] bpf::Attachment attach(std::string_view hook, const Target& target) const {
    return bpf::Hook::parse(hook).attach(object, "", target);
  }

  bpf::Object object;

 private:
  static bpf::Object load(const std::string& handler, const std::string& file) {
    auto spec = bpf::ObjectSpec::open(asset(file + ".bpf.o"));
    if (file == "probe_counts") spec.set("getppid_number", SYS_getppid);
    return spec.keep_only(std::vector{handler}).load();
  }
};

/// A process that has started, and waits before it does its steps.
class HeldProcess : public Process {
 public:
  /// `command` ends with the workload or a probed program.
  HeldProcess(const Arguments& command, std::string_view steps)
      : Process(command + words("say ready wait " + std::string(steps))) {
    read_line();
  }
  explicit HeldProcess(std::string_view steps) : HeldProcess({asset("workload")}, steps) {}

  [[nodiscard]] Target tree() const { return Target::process(pid()); }
  void run() { EXPECT_EQ(finish().status, 0); }

 private:
  static Arguments words(const std::string& text) {
    const auto parts = perfhook::detail::split(text, ' ');
    return {parts.begin(), parts.end()};
  }
};

inline std::string notes_of(const bpf::Attachment& attachment) {
  return perfhook::detail::join(attachment.notes(), "\n");
}

}  // namespace perfhook::test
