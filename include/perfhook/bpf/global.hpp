#pragma once

#include <perfhook/bpf/plain.hpp>
#include <perfhook/bpf/type.hpp>

#include <memory>
#include <string>
#include <utility>

namespace perfhook::bpf {

/// A global variable or constant of a loaded object, in memory shared with its handlers. Reading it
/// makes no system call. An integer is read and written whole; a struct, eight bytes at a time.
class RawGlobal {
 public:
  struct Impl;
  explicit RawGlobal(std::shared_ptr<const Impl> impl) noexcept;

  [[nodiscard]] const std::string& name() const noexcept;
  [[nodiscard]] const Type& type() const noexcept;
  [[nodiscard]] Value value() const;

  /// Copies the variable into `bytes`. Throws if their size is not the variable's.
  void get(std::span<std::byte> bytes) const;
  /// Writes the variable. Throws if the size is wrong, and for a constant.
  void set(std::span<const std::byte> bytes) const;

 private:
  template <Plain T>
  friend class Global;
  void require_size(size_t size) const;

  std::shared_ptr<const Impl> impl_;
};

/// A global variable of a BPF object, read and written as a `T`.
///
///     uint64_t runs = object.global<uint64_t>("runs").get();
template <Plain T>
class Global {
 public:
  /// Throws if the variable's size is not that of T.
  explicit Global(RawGlobal raw) : raw_(std::move(raw)) { raw_.require_size(sizeof(T)); }

  [[nodiscard]] T get() const {
    std::array<std::byte, sizeof(T)> bytes{};
    raw_.get(bytes);
    return std::bit_cast<T>(bytes);
  }
  void set(const T& value) const { raw_.set(detail::bytes_of(value)); }

 private:
  RawGlobal raw_;
};

}  // namespace perfhook::bpf
