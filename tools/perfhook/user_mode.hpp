#pragma once

#include <perfhook/error.hpp>
#include <perfhook/event.hpp>

#include <algorithm>
#include <optional>
#include <vector>

#include "base/text.hpp"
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
          formatted("cannot count {}: it happens in kernel mode, which needs CAP_PERFMON while "
                    "perf_event_paranoid is 2 or more",
                    quote(event.name())),
          "run as root, or set the sysctl kernel.perf_event_paranoid=1"};
}

/// Gives the result of `open(events)`. If the user may not measure kernel mode, it first narrows
/// `events` to user mode.
template <class Open>
auto open_as_permitted(std::vector<Event>& events, const Open& open) {
  try {
    return open(events);
  } catch (const Error& refusal) {
    if (refusal.kind() != ErrorKind::not_permitted ||
        !std::ranges::all_of(events, &Event::counts_user) ||
        std::ranges::none_of(events, &Event::counts_kernel)) {
      throw;
    }
  }
  std::optional<Event> needs_kernel;
  for (Event& event : events) {
    if (!event.counts_kernel()) continue;
    if (happens_only_in_the_kernel(event)) needs_kernel = event;
    event = event.user_only();
  }
  // What stops even user mode is the deeper obstacle, so it is looked for first.
  auto opened = open(events);
  if (needs_kernel) throw kernel_mode_is_closed(*needs_kernel);
  return opened;
}

}  // namespace perfhook::cli
