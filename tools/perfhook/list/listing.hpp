#pragma once

#include <perfhook/bpf/hook.hpp>

#include <string>
#include <vector>

#include "report/report.hpp"

namespace perfhook::cli {

/// What one pattern found.
struct Listing {
  std::vector<Table> tables;
  std::string text;  ///< The tables, for people.
  std::vector<std::string> notes;

  /// Starts a table whose rows are keyed by the text `key` and hold `fields`.
  Table& add_table(std::string name, const std::string& key,
                   std::initializer_list<const char*> fields);
};

/// Events whose name or alias matches a shell pattern in any case, each tried. `rare` adds the
/// vendor's.
void list_matching_events(Listing& listing, const std::string& pattern, bool rare);
/// What a pattern of hooks expands to.
void list_hooks(Listing& listing, const bpf::Hook& pattern);

}  // namespace perfhook::cli
