#include "event/event_text.hpp"

#include "base/text.hpp"

namespace perfhook::detail {

Error EventText::error(std::string_view part, const std::string& problem, std::string hint,
                       ErrorKind kind) const {
  return {kind, problem + position_of(part), std::move(hint)};
}

std::string EventText::position_of(std::string_view part) const {
  if (part == whole_) return {};
  return formatted(" at position {} of {}", part.data() - whole_.data() + 1, quote(whole_));
}

uint64_t EventText::number(std::string_view part) const {
  const bool is_hex = part.starts_with("0x") || part.starts_with("0X");
  const auto value = parse_number<uint64_t>(part.substr(is_hex ? 2 : 0), is_hex ? 16 : 10);
  if (value) return *value;
  throw error(part, quote(part) + " is not a number",
              "write up to 64 bits in decimal, or in hexadecimal after 0x");
}

}  // namespace perfhook::detail
