#pragma once

#include <perfhook/bpf/value.hpp>

namespace perfhook::bpf::detail {

/// Holds any signed or unsigned 64-bit integer, and any sum or difference of two.
__extension__ using Wide = __int128;
__extension__ using UnsignedWide = unsigned __int128;

inline bool is_integer(const Value& value) noexcept {
  return value.kind() == Value::Kind::signed_integer ||
         value.kind() == Value::Kind::unsigned_integer;
}

inline std::optional<Wide> widen(const Value& value) {
  if (value.kind() == Value::Kind::signed_integer) return value.as_signed();
  if (value.kind() == Value::Kind::unsigned_integer) return value.as_unsigned();
  return std::nullopt;
}

/// Empty if it needs more than 64 bits.
inline std::optional<Value> narrow(Wide number, bool prefer_signed) {
  const bool fits_signed = number == static_cast<int64_t>(number);
  const bool fits_unsigned = number == static_cast<uint64_t>(number);
  if (fits_signed && (prefer_signed || !fits_unsigned)) return Value(static_cast<int64_t>(number));
  if (fits_unsigned) return Value(static_cast<uint64_t>(number));
  return std::nullopt;
}

}  // namespace perfhook::bpf::detail
