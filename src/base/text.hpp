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

using perfhook::quote;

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
