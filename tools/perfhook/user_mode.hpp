#pragma once

#include <perfhook/event.hpp>

namespace perfhook::cli {

/// In user mode these would be a 0 that says nothing. System call tracepoints have user registers.
inline bool happens_only_in_the_kernel(const Event& event) {
  if (event.kind() == EventKind::tracepoint) return !event.name().starts_with("syscalls:");
  const std::string& name = event.generic_name();
  return name == "context-switches" || name == "cpu-migrations" || name == "cgroup-switches";
}

}  // namespace perfhook::cli
