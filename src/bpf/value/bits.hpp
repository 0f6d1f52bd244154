#pragma once

#include <cstddef>
#include <cstring>

#include "bpf/value/wide.hpp"

// Fields of up to 128 bits at any bit offset, on a little-endian machine.
namespace perfhook::bpf::detail {

inline UnsignedWide low_bits(size_t count) {
  return count >= 128 ? ~UnsignedWide{0} : (UnsignedWide{1} << count) - 1;
}

inline UnsignedWide read_bits(const std::byte* bytes, size_t offset, size_t count) {
  UnsignedWide bits = 0;
  if (offset % 8 == 0 && count % 8 == 0) {
    std::memcpy(&bits, bytes + offset / 8, count / 8);
    return bits;
  }
  for (size_t i = 0, at = offset; i < count; ++i, ++at) {
    bits |= UnsignedWide{std::to_integer<unsigned>(bytes[at / 8] >> at % 8) & 1U} << i;
  }
  return bits;
}

inline void write_bits(std::byte* bytes, size_t offset, size_t count, UnsignedWide bits) {
  for (size_t at = offset; at < offset + count; ++at, bits >>= 1) {
    const std::byte bit = std::byte{1} << at % 8;
    bytes[at / 8] = (bits & 1) != 0 ? bytes[at / 8] | bit : bytes[at / 8] & ~bit;
  }
}

}  // namespace perfhook::bpf::detail
