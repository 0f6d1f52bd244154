#include "list/listing.hpp"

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

}  // namespace perfhook::cli
