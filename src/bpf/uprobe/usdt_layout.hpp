#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "bpf/gate/machine.hpp"

namespace perfhook::bpf::detail {

/// `struct __bpf_usdt_arg_spec` of libbpf's usdt.bpf.h.
struct UsdtArgument {
  /// bpf_usdt_arg() fails for a place that it does not know.
  enum class Place : uint32_t { constant, in_register, in_memory, unreadable = 0xFF };

  uint64_t value_or_displacement = 0;
  Place place = Place::constant;
  int16_t register_offset = 0;
  bool is_signed = false;
  uint8_t unused_bits = 0;

  bool operator==(const UsdtArgument&) const = default;
};

/// `struct __bpf_usdt_spec`.
struct UsdtLayout {
  std::array<UsdtArgument, 12> arguments{};
  uint64_t cookie = 0;
  int16_t count = 0;
  /// Padding to the handler. It tells a layout without arguments from a free slot.
  std::array<uint8_t, 6> in_use{1};

  bool operator==(const UsdtLayout&) const = default;
};

/// Reads a site's description, "-4@%edi 8@-16(%rbp)". Operands that usdt.bpf.h cannot fetch are
/// added to `unreadable`.
UsdtLayout parse_usdt_layout(std::string_view text, Machine machine,
                             std::vector<std::string>& unreadable);

}  // namespace perfhook::bpf::detail
