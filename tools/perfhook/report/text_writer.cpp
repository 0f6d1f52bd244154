#include <algorithm>
#include <cmath>

#include "base/text.hpp"
#include "report/cells.hpp"
#include "report/writers.hpp"

namespace perfhook::cli {
namespace {

bool is_histogram(const Cell& cell) {
  return !cell.is_key && cell.column.measure == Measure::histogram &&
         cell.value->kind() == Value::Kind::list;
}

const Value* first_number(const Value& value) {
  if (value.is_number()) return &value;
  if (value.kind() != Value::Kind::record) return nullptr;
  for (const Value::Field& field : value.fields()) {
    if (const Value* number = first_number(field.value)) return number;
  }
  return nullptr;
}

std::vector<const Row*> rows_in_display_order(const Table& table) {
  constexpr size_t longest_in_full = 16;
  const bool hides_zeroes = table.layout == Table::Layout::sparse && table.specimen &&
                            table.rows.size() > longest_in_full;
  std::vector<const Row*> rows;
  for (const Row& row : table.rows) {
    if (!hides_zeroes || row.value != table.specimen->value) rows.push_back(&row);
  }
  if (table.layout != Table::Layout::largest_first || table.measure == Measure::record) return rows;
  std::stable_sort(rows.begin(), rows.end(), [](const Row* a, const Row* b) {
    const Value* first = first_number(a->value);
    const Value* second = first_number(b->value);
    return first != nullptr && (second == nullptr || std::is_gt(*first <=> *second));
  });
  return rows;
}

// Every column that some row has, in order of first appearance. Histograms are drawn apart.
class TextColumns {
 public:
  explicit TextColumns(const Table& table) : table_(&table) {
    for (const Row& row : table.rows) {
      for (const Cell& cell : flatten(table, row, NumberLists::one_cell)) {
        if (is_histogram(cell)) continue;
        const auto [entry, is_new] = positions_.try_emplace(cell.title, headings_.size());
        if (is_new) headings_.push_back({cell.title});
        if (cell.value->is_number()) headings_[entry->second].align = Grid::right;
      }
    }
  }

  [[nodiscard]] const std::vector<Grid::Heading>& headings() const { return headings_; }

  [[nodiscard]] std::vector<std::string> texts(const Row& row) const {
    std::vector<std::string> texts(headings_.size());
    for (const Cell& cell : flatten(*table_, row, NumberLists::one_cell)) {
      if (is_histogram(cell)) continue;
      texts[positions_.at(cell.title)] = cell_text(*cell.value, cell.column.unit);
    }
    return texts;
  }

 private:
  const Table* table_;
  std::vector<Grid::Heading> headings_;
  std::map<std::string, size_t> positions_;
};

std::string table_title(const Table& table, const Style& style) {
  return table.shows_name ? style.bold(printable(table.name) + ":") + "\n" : "";
}

std::string time_heading(std::chrono::nanoseconds time, const Style& style) {
  return style.dim(
             formatted("[{} s]", with_decimals(std::chrono::duration<double>(time).count(), 3))) +
         "\n";
}

std::string draw_fields(const Table& table) {
  Grid grid{{{}, {}}};
  for (const Row& row : table.rows) {
    for (const Cell& cell : flatten(table, row, NumberLists::one_cell)) {
      if (!cell.is_key) grid.add({cell.title, cell_text(*cell.value, cell.column.unit)});
    }
  }
  return grid.to_string();
}

std::string draw_row_histograms(const Table& table, const Row& row, const Style& style) {
  std::string out;
  std::vector<std::string> key;
  for (const Cell& cell : flatten(table, row, NumberLists::one_cell)) {
    if (cell.is_key) key.push_back(cell.title + " = " + cell_text(*cell.value));
    if (!is_histogram(cell) || cell.value->items().empty()) continue;
    out += "\n";
    if (!key.empty()) out += style.bold(printable(join(key))) + "\n";
    out += draw_histogram(*cell.value, cell.column.unit);
  }
  return out;
}

std::string nested_text(const Value& value) {
  std::vector<std::string> parts;
  if (value.kind() == Value::Kind::list) {
    for (const Value& item : value.items()) parts.push_back(cell_text(item));
    return "[" + join(parts) + "]";
  }
  for (const Value::Field& field : value.fields()) {
    parts.push_back(field.name + ": " + cell_text(field.value));
  }
  return "{" + join(parts) + "}";
}

}  // namespace

std::string cell_text(const Value& value, Unit unit) {
  switch (value.kind()) {
    case Value::Kind::null:
      return "-";
    case Value::Kind::text:
      return printable(value.as_text());
    case Value::Kind::list:
    case Value::Kind::record:
      return nested_text(value);
    default:
      break;
  }
  if (unit == Unit::nanoseconds && value.is_number()) {
    constexpr double longest = 9e18;
    return short_duration(std::chrono::nanoseconds(
        static_cast<int64_t>(std::clamp(value.as_double(), -longest, longest))));
  }
  return value.to_string();
}

std::string draw_histogram(const Value& buckets, Unit unit) {
  constexpr double longest_bar = 40;
  double tallest = 1;
  for (const Value& bucket : buckets.items())
    tallest = std::max(tallest, bucket.at("count").as_double());

  Grid grid{{{"", Grid::right}, {}, {"", Grid::right}, {"", Grid::right}, {}}};
  for (const Value& bucket : buckets.items()) {
    const uint64_t highest = bucket.at("le").as_unsigned();
    const uint64_t lowest = highest == 0 ? 0 : highest / 2 + 1;
    const double length = std::ceil(bucket.at("count").as_double() / tallest * longest_bar);
    grid.add({cell_text(lowest, unit), "..", cell_text(highest, unit),
              cell_text(bucket.at("count")), std::string(static_cast<size_t>(length), '#')});
  }
  return grid.to_string();
}

std::string draw_table(const Table& table, const Style& style) {
  std::string out = table_title(table, style);
  if (table.rows.empty()) return out + style.dim("(empty)") + "\n";
  if (table.layout == Table::Layout::field_per_line) return out + draw_fields(table);

  const std::vector<const Row*> rows = rows_in_display_order(table);
  const TextColumns columns{table};
  Grid grid{columns.headings()};
  for (const Row* row : rows) grid.add(columns.texts(*row));
  out += grid.to_string(style);
  if (const size_t hidden = table.rows.size() - rows.size(); hidden > 0) {
    out += style.dim(formatted("(and {} of zeroes)", counted(hidden, "row"))) + "\n";
  }
  for (const Row* row : rows) out += draw_row_histograms(table, *row, style);
  return out;
}

std::string TextWriter::paragraph_break() { return std::exchange(has_written_, true) ? "\n" : ""; }

std::string TextWriter::continue_stream(const Table& table, const Style& style) {
  const TextColumns columns{table};
  std::vector<std::string> titles{table.name};
  for (const Grid::Heading& heading : columns.headings()) titles.push_back(heading.title);

  std::string out;
  if (!stream_ || titles != stream_titles_) {
    stream_.emplace(columns.headings());
    stream_titles_ = std::move(titles);
    out = paragraph_break() + table_title(table, style);
  }
  for (const Row& row : table.rows) stream_->add(columns.texts(row));
  return out + stream_->take(style);
}

std::string TextWriter::write(const Report& report, const Style& style) {
  std::string out;
  bool time_is_due = report.time && report.is_periodic;
  for (const Table& table : report.tables) {
    if (table.measure == Measure::record) {
      if (!table.rows.empty()) out += continue_stream(table, style);
      continue;
    }
    stream_.reset();
    out += paragraph_break();
    if (std::exchange(time_is_due, false)) out += time_heading(*report.time, style);
    out += draw_table(table, style);
  }
  return out;
}

std::string TextWriter::write(const Report& report, const std::string& rendered,
                              const Style& style) {
  stream_.reset();
  if (!report.time || !report.is_periodic || rendered.empty()) return rendered;
  return paragraph_break() + time_heading(*report.time, style) + rendered;
}

}  // namespace perfhook::cli
