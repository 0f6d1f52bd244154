#pragma once

#include <string>
#include <string_view>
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

bool is_pattern(std::string_view text);
bool matches_pattern(const std::string& pattern, const std::string& text);

// Each takes shell patterns. A whole name that does not exist throws, with near matches.

/// Events whose name or alias matches in any case, each tried. `rare` adds the vendor's.
void list_matching_events(Listing& listing, const std::string& pattern, bool rare);
void list_tracepoints(Listing& listing, const std::string& category, const std::string& name);
void list_raw_tracepoints(Listing& listing, const std::string& name);
void list_syscalls(Listing& listing, const std::string& name);
void list_kernel_functions(Listing& listing, const std::string& prefix, const std::string& name);
void list_functions(Listing& listing, const std::string& prefix, const std::string& path,
                    const std::string& name);
void list_usdt_probes(Listing& listing, const std::string& path, const std::string& provider,
                      const std::string& name);

}  // namespace perfhook::cli
