#pragma once

#include <array>
#include <charconv>

#include "base/text.hpp"

// What the tool's reports and the profile formats both write.
namespace perfhook::detail {

/// "12.35". Unlike printf, this does not follow a locale that the caller may have set.
inline std::string with_decimals(double number, int decimals) {
  std::array<char, 64> text{};
  return {text.begin(),
          std::to_chars(text.begin(), text.end(), number, std::chars_format::fixed, decimals).ptr};
}

/// Adds a JSON array or object. `brackets` is "[]" or "{}", and `append_item` adds one element.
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

}  // namespace perfhook::detail
