#include "list/listing.hpp"

#include <fnmatch.h>

namespace perfhook::cli {

Table& Listing::add_table(std::string name, const std::string& key,
                          std::initializer_list<const char*> fields) {
  Value::Record blank;
  for (const char* field : fields) blank.push_back({field, Value()});
  if (!text.empty()) text += "\n";
  tables.push_back({.name = std::move(name),
                    .measure = Measure::gauge,
                    .layout = Table::Layout::as_given,
                    .specimen = Row{Value::Record{{key, Value()}}, std::move(blank)}});
  for (Table& table : tables) table.shows_name = tables.size() > 1;
  return tables.back();
}

bool is_pattern(std::string_view text) { return text.find_first_of("*?[") != std::string::npos; }

bool matches_pattern(const std::string& pattern, const std::string& text) {
  return fnmatch(pattern.c_str(), text.c_str(), 0) == 0;
}

}  // namespace perfhook::cli
