#include "report/text.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

namespace perfhook::cli {

std::string with_commas(uint64_t number) {
  std::string digits = std::to_string(number);
  for (size_t end = digits.size(); end > 3; end -= 3) digits.insert(end - 3, 1, ',');
  return digits;
}

std::string counted(uint64_t number, std::string_view noun) {
  return with_commas(number) + " " + std::string(noun) + (number == 1 ? "" : "s");
}

std::string with_decimals(double number, int decimals) {
  std::string text(std::snprintf(nullptr, 0, "%.*f", decimals, number), '\0');
  std::snprintf(text.data(), text.size() + 1, "%.*f", decimals, number);
  return text;
}

std::string short_duration(std::chrono::nanoseconds time) {
  if (time.count() < 1000) return std::to_string(time.count()) + " ns";
  auto amount = static_cast<double>(time.count());
  const char* unit = "";
  for (const char* larger : {" us", " ms", " s"}) {
    if (amount < 999.5) break;
    amount /= 1000;
    unit = larger;
  }
  return with_decimals(amount, amount < 9.995 ? 2 : amount < 99.95 ? 1 : 0) + unit;
}

Style Style::for_descriptor(int fd) {
  const auto setting = [](const char* name) {
    const char* value = std::getenv(name);
    return std::string_view(value != nullptr ? value : "");
  };
  Style style;
  style.colour_ = isatty(fd) != 0 && setting("NO_COLOR").empty() && setting("TERM") != "dumb";
  return style;
}

std::string Style::wrap(std::string_view code, std::string_view text) const {
  if (!colour_) return std::string(text);
  return "\x1b[" + std::string(code) + "m" + std::string(text) + "\x1b[0m";
}

Grid::Grid(std::vector<Heading> headings) : headings_(std::move(headings)) {
  for (Heading& heading : headings_) {
    heading.title = printable(heading.title);
    widths_.push_back(display_width(heading.title));
    titles_due_ = titles_due_ || !heading.title.empty();
  }
}

void Grid::add(std::vector<std::string> cells) {
  // One huge cell pushes its own row out, not every row.
  constexpr size_t widest_column = 100;
  cells.resize(headings_.size());
  for (size_t i = 0; i < cells.size(); ++i) {
    cells[i] = printable(cells[i]);
    widths_[i] = std::max(widths_[i], std::min(display_width(cells[i]), widest_column));
  }
  rows_.push_back(std::move(cells));
}

std::string Grid::line(const std::vector<std::string>& cells) const {
  std::string out;
  for (size_t i = 0; i < cells.size(); ++i) {
    const size_t padding = widths_[i] - std::min(widths_[i], display_width(cells[i]));
    if (headings_[i].align == right) out.append(padding, ' ');
    out += cells[i];
    out.append(2 + (headings_[i].align == left ? padding : 0), ' ');
  }
  out.erase(out.find_last_not_of(' ') + 1);
  return out;
}

std::string Grid::to_string(const Style& style) const {
  std::string out;
  if (titles_due_) {
    std::vector<std::string> titles;
    for (const Heading& heading : headings_) titles.push_back(heading.title);
    out += style.bold(line(titles)) + "\n";
  }
  for (const auto& row : rows_) out += line(row) + "\n";
  return out;
}

std::string Grid::take(const Style& style) {
  std::string out = to_string(style);
  rows_.clear();
  titles_due_ = false;
  return out;
}

}  // namespace perfhook::cli
