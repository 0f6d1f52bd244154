// Writes straight from the report: a document tree would double the memory of a million rows.

#include <array>
#include <charconv>
#include <cmath>

#include "base/text.hpp"
#include "report/writers.hpp"

namespace perfhook::cli {
namespace {

template <class Number>
void append_json_number(std::string& out, Number number) {
  std::array<char, 32> digits{};
  out.append(digits.data(),
             std::to_chars(digits.data(), digits.data() + digits.size(), number).ptr);
}

template <class Items, class AppendItem>
void append_json_items(std::string& out, std::string_view brackets, const Items& items,
                       const AppendItem& append_item) {
  out += brackets.front();
  for (const auto& item : items) {
    if (&item != items.data()) out += ',';
    append_item(item);
  }
  out += brackets.back();
}

void append_json_name(std::string& out, std::string_view name) {
  append_json_string(out, name);
  out += ':';
}

}  // namespace

void append_json(std::string& out, const Value& value) {
  switch (value.kind()) {
    case Value::Kind::boolean:
      out += value.as_bool() ? "true" : "false";
      return;
    case Value::Kind::signed_integer:
      return append_json_number(out, value.as_signed());
    case Value::Kind::unsigned_integer:
      return append_json_number(out, value.as_unsigned());
    case Value::Kind::real:
      if (!std::isfinite(value.as_double())) break;
      return append_json_number(out, value.as_double());
    case Value::Kind::text:
      return append_json_string(out, value.as_text());
    case Value::Kind::list:
      return append_json_items(out, "[]", value.items(),
                               [&](const Value& item) { append_json(out, item); });
    case Value::Kind::record:
      return append_json_items(out, "{}", value.fields(), [&](const Value::Field& field) {
        append_json_name(out, field.name);
        append_json(out, field.value);
      });
    case Value::Kind::null:
      break;
  }
  out += "null";
}

std::string to_json(std::string_view command, const Report& report) {
  std::string out = R"({"schema":1,"command":)";
  append_json_string(out, command);
  out += R"(,"elapsed_ns":)";
  append_json_number(out, report.elapsed.count());
  out += R"(,"tables":)";
  append_json_items(out, "{}", report.tables, [&](const Table& table) {
    append_json_name(out, table.name);
    append_json_items(out, "[]", table.rows, [&](const Row& row) {
      out += R"({"key":)";
      append_json(out, row.key);
      out += R"(,"value":)";
      append_json(out, row.value);
      out += '}';
    });
  });
  out += R"(,"loss":)";
  append_json_items(out, "{}", loss_entries(), [&](const LossEntry& entry) {
    append_json_name(out, entry.name());
    append_json(out, report.loss.get(entry.kind));
  });
  out += R"(,"notes":)";
  append_json_items(out, "[]", report.notes,
                    [&](const std::string& note) { append_json_string(out, note); });
  out += "}\n";
  return out;
}

}  // namespace perfhook::cli
