#pragma once

#include <optional>
#include <string_view>
#include <vector>

// The shape of perf's event syntax, before any name is looked up. Every view, even an empty one,
// points into the text that was read.
namespace perfhook::detail {

struct TermSyntax {
  std::string_view key;
  std::optional<std::string_view> value;
};

/// HEAD or HEAD/TERMS/MODIFIERS. Only a lookup can tell what the colons in a head mean.
struct EventSyntax {
  std::string_view head;
  std::vector<TermSyntax> terms;
  std::string_view slashes;  ///< "/TERMS/", or empty.
  std::string_view modifiers;
};

struct GroupSyntax {
  std::vector<EventSyntax> events;
  bool braced = false;
  std::string_view modifiers;
};

std::vector<GroupSyntax> read_event_list(std::string_view text);

/// The terms between an event's slashes, or in a PMU's file for a named event.
std::vector<TermSyntax> read_terms(std::string_view text);

}  // namespace perfhook::detail
