#pragma once

#include <set>
#include <string>
#include <string_view>

namespace perfhook::serve {

/// Lower-case letters, digits and single underscores: "readBytes[0]" gives "read_bytes_0".
std::string metric_word(std::string_view text);

/// `name="value"`, in valid UTF-8 and escaped.
std::string label(std::string_view name, std::string_view value);

/// `name`, or if that is taken, `name_2` and so on. The result becomes taken.
std::string claim_name(std::set<std::string>& taken, const std::string& name);

/// A page in Prometheus's text format.
class Exposition {
 public:
  /// Starts a family. A counter's name gains "_total". Two families with one name would void the
  /// whole scrape, so the second is numbered.
  void begin(const std::string& name, std::string_view type, std::string_view help);
  /// A sample of the current family. `labels` are results of label(), with commas between them.
  void add(std::string_view labels, std::string_view number, std::string_view suffix = {});

  [[nodiscard]] std::string take() { return std::move(text_); }

 private:
  std::string text_;
  std::string family_;
  std::set<std::string> names_;
};

}  // namespace perfhook::serve
