#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace perfhook::detail {

/// Emphasis, which is plain text unless it goes to a terminal that wants colour.
class Style {
 public:
  Style() = default;
  static Style for_descriptor(int fd);

  [[nodiscard]] std::string bold(std::string_view text) const { return wrap("1", text); }
  [[nodiscard]] std::string dim(std::string_view text) const { return wrap("2", text); }
  [[nodiscard]] std::string red(std::string_view text) const { return wrap("31", text); }
  [[nodiscard]] std::string yellow(std::string_view text) const { return wrap("33", text); }

 private:
  [[nodiscard]] std::string wrap(std::string_view code, std::string_view text) const;

  bool colour_ = false;
};

/// Aligned columns. Cells are made printable.
///
///     Grid grid{{{"EVENT"}, {"COUNT", Grid::right}}};
///     grid.add({"cycles", "1,000"});
///     out += grid.to_string(style);
class Grid {
 public:
  enum Align { left, right };
  struct Heading {
    std::string title;
    Align align = left;
  };

  explicit Grid(std::vector<Heading> headings);
  /// Missing cells at the end are empty.
  void add(std::vector<std::string> cells);
  /// The titles, unless all are empty, then the rows.
  [[nodiscard]] std::string to_string(const Style& style = {}) const;

  /// For a table that is written in parts: gives the rows so far and forgets them, but keeps the
  /// columns at least as wide. Only the first part has the titles.
  std::string take(const Style& style);

 private:
  [[nodiscard]] std::string line(const std::vector<std::string>& cells) const;

  std::vector<Heading> headings_;
  std::vector<size_t> widths_;
  std::vector<std::vector<std::string>> rows_;
  bool titles_due_ = false;
};

}  // namespace perfhook::detail
