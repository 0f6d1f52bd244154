#pragma once

#include <optional>
#include <string>

#include "base/text.hpp"

namespace perfhook::bpf::detail {

/// A number in a hook, in decimal or with "0x".
inline std::optional<uint64_t> hook_number(std::string_view text) {
  using perfhook::detail::parse_number;
  return text.starts_with("0x") ? parse_number<uint64_t>(text.substr(2), 16)
                                : parse_number<uint64_t>(text);
}

/// "name" or "name+16". In "operator+" the sign is part of the name.
struct NameAndOffset {
  explicit NameAndOffset(const std::string& text) : name(text) {
    const size_t plus = text.rfind('+');
    if (plus == std::string::npos) return;
    if (const auto number = hook_number(std::string_view{text}.substr(plus + 1))) {
      name.resize(plus);
      offset = *number;
    }
  }

  std::string name;
  uint64_t offset = 0;
};

}  // namespace perfhook::bpf::detail
