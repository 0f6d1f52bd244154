#pragma once

#include <cstddef>
#include <span>
#include <string>

#include "sys/fd.hpp"

namespace perfhook::bpf::detail {

/// A file with only those kernel types that an object's CO-RE relocations name, to stand in for the
/// kernel's BTF until the object is loaded.
class TypeExcerpt {
 public:
  TypeExcerpt() = default;
  /// `elf` has passed check_object_bytes().
  explicit TypeExcerpt(std::span<const std::byte> elf);

  /// For btf_custom_path. Null if the object needs no types, or if an excerpt would not give it the
  /// same answers: libbpf then reads the kernel's own file, and reports what is wrong with it.
  [[nodiscard]] const char* path() const { return file_ ? path_.c_str() : nullptr; }

 private:
  sys::Fd file_;
  std::string path_;
};

}  // namespace perfhook::bpf::detail
