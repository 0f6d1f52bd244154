#pragma once

#include <perfhook/error.hpp>
#include <perfhook/event.hpp>

#include "report/text.hpp"

namespace perfhook::cli {

/// In user mode these would be a 0 that says nothing. System call tracepoints have user registers.
inline bool happens_only_in_the_kernel(const Event& event) {
  if (event.kind() == EventKind::tracepoint) return !event.name().starts_with("syscalls:");
  const std::string& name = event.generic_name();
  return name == "context-switches" || name == "cpu-migrations" || name == "cgroup-switches";
}

/// The refusal of such an event to a user who may measure user mode only.
inline Error kernel_mode_is_closed(const Event& event) {
  return {ErrorKind::not_permitted,
          "cannot count " + quote(event.name()) +
              ": it happens in kernel mode, which needs CAP_PERFMON while perf_event_paranoid is 2 "
              "or more",
          "run as root, or set the sysctl kernel.perf_event_paranoid=1"};
}

}  // namespace perfhook::cli
