#include "base/grid.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "base/text.hpp"

namespace perfhook::detail {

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

}  // namespace perfhook::detail
