#pragma once

#include <perfhook/bpf/hook.hpp>

#include <cstdint>
#include <string>
#include <vector>

#include "built_in/measure/hit_key.h"

namespace perfhook::bpf::detail {

struct IntegerType {
  /// A whole register, for a value whose type nothing declares.
  constexpr IntegerType() = default;
  constexpr IntegerType(uint32_t size, bool has_sign)
      : bytes(size), is_signed(has_sign), is_declared(true) {}

  uint32_t bytes = 8;
  bool is_signed = true;
  bool is_declared = false;
};

/// Something that a handler can fetch from its context.
struct HookValue {
  /// "arg0", "retval", or "field." and a field's name.
  std::string name;
  /// An offset in the context, or the number of a USDT argument.
  uint32_t origin = 0;
  /// Of the value, or of its elements.
  IntegerType type;
  /// The PERFHOOK_PART_* bits.
  uint32_t flags = 0;
  bool is_list = false;
  /// Of a list or a text that lies in place; 0 where that varies.
  uint32_t total_bytes = 0;
};

/// All that a hook offers. Types come from tracefs, the kernel's BTF or a USDT note; where there
/// are none, a value is a signed 64-bit integer.
std::vector<HookValue> values_of(const Hook& hook, const Target& target);

}  // namespace perfhook::bpf::detail
