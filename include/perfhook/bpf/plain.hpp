#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstring>
#include <span>
#include <type_traits>

namespace perfhook::bpf {

/// A type that can be shared with a handler byte for byte. Write a C array as std::array.
template <class T>
concept Plain = std::is_trivially_copyable_v<T> && !std::is_pointer_v<T> && !std::is_array_v<T>;

namespace detail {

template <Plain T>
std::span<const std::byte> bytes_of(const T& value) noexcept {
  return std::as_bytes(std::span{&value, 1});
}

template <Plain T>
T read_plain(const std::byte* from) noexcept {
  std::array<std::byte, sizeof(T)> bytes;  // NOLINT(*-member-init): filled next
  std::memcpy(bytes.data(), from, sizeof(T));
  return std::bit_cast<T>(bytes);
}

template <class T>
constexpr bool may_have_padding =
    !std::has_unique_object_representations_v<T> && !std::is_scalar_v<T>;

}  // namespace detail
}  // namespace perfhook::bpf
