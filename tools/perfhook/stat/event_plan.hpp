#pragma once

#include <perfhook/group.hpp>

#include <optional>
#include <string>
#include <vector>

namespace perfhook::cli {

/// One event that was asked for, and what became of it.
struct PlannedEvent {
  Event event;  ///< As it is counted, which may be in user mode only.
  /// Its place among the counts of all the groups, one after the other. Empty if it was refused.
  std::optional<size_t> position;
  std::string refusal;  ///< Then "not supported" or "not permitted".
};

/// The events that can be counted, already open, and the reasons for the rest.
struct EventPlan {
  std::vector<PlannedEvent> events;
  std::vector<Group> groups;
  std::vector<std::string> notes;
};

/// What `stat` counts unless told otherwise.
std::vector<std::vector<Event>> default_events(const Target& target);

/// Opens what this machine and this user can count. Throws if that is nothing, or if the obstacle
/// is not the event.
EventPlan open_what_counts(const std::vector<std::vector<Event>>& groups,
                           const CounterOptions& options);

}  // namespace perfhook::cli
