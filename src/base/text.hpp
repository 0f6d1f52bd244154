#pragma once

#include <perfhook/text.hpp>

#include <charconv>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace perfhook::detail {

inline void append(std::string& out, std::string_view text) { out += text; }
inline void append(std::string& out, char c) { out += c; }
template <class Number>
requires std::is_integral_v<Number>
void append(std::string& out, Number number) { out += std::to_string(number); }

/// Joins text and integers: concat("CPU ", 3, " is offline").
template <class... Parts>
std::string concat(const Parts&... parts) {
  std::string out;
  (append(out, parts), ...);
  return out;
}

/// 'text', printable and cut if long, for a message.
[[nodiscard]] std::string quote(std::string_view text);

/// A hint for a misspelt name, "did you mean 'cycles' or 'bus-cycles'?", from the closest of
/// `known`. Gives `otherwise` if none is close.
[[nodiscard]] std::string suggest(std::string_view name, std::span<const std::string> known,
                                  std::string_view otherwise = {});

/// Adds a JSON string, quotes included, which escapes all that printable() does.
void append_json_string(std::string& out, std::string_view text);

/// The terminal columns that printable text takes.
[[nodiscard]] size_t display_width(std::string_view text);

std::string join(std::span<const std::string> parts, std::string_view separator = ", ");

/// "0x1f"
std::string hex(uint64_t number);

std::string_view trim(std::string_view text);

/// Keeps empty pieces: "a,,b" has three and "" has one.
std::vector<std::string_view> split(std::string_view text, char separator);

/// Empty unless the whole text is a number that fits.
template <class Number>
std::optional<Number> parse_number(std::string_view text, int base = 10) {
  Number number{};
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, number, base);
  if (error != std::errc{} || stop != end) return std::nullopt;
  return number;
}

}  // namespace perfhook::detail

// Each component has a `detail` of its own, from which these would take their full names.
namespace perfhook {
using detail::append_json_string;
using detail::display_width;
using detail::quote;
using detail::suggest;
}  // namespace perfhook
