#pragma once

#include "cli/tool.hpp"

namespace perfhook::test {

/// Aims `command` at a running target, which must print a line and then wait for its input. While
/// the command is attached, a bystander runs, and then the target to its end.
inline Value report_beside(const Arguments& command, const Arguments& target,
                           const Arguments& bystander) {
  Process watched{target};
  watched.read_line();
  Process watcher{command + Arguments{"-p", std::to_string(watched.pid())}};
  watcher.await_error_text("Attached");
  EXPECT_EQ(run(bystander).status, 0);
  EXPECT_EQ(watched.finish().status, 0);
  return report_of(watcher.finish());
}

inline std::string kernel_function_of(const std::string& syscall) {
#if defined(__aarch64__)
  return "__arm64_sys_" + syscall;
#else
  return "__x64_sys_" + syscall;
#endif
}

}  // namespace perfhook::test
