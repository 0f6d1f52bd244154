#pragma once

#include <string>

#include "symbols/elf_image.hpp"

namespace perfhook::symbols::detail {

struct FoundBinary {
  /// Named by its absolute path below `root`.
  ElfImage image;
  Root root;
};

/// Opens a program or library by path or short name, as process `pid` sees it unless that is 0.
FoundBinary find_binary(const std::string& name, pid_t pid);

/// For a library whose code glibc 2.34 moved into libc, one function that it had. Else empty.
std::string_view function_moved_to_libc(std::string_view library);

/// Whether a short name stands for a library with this file name. "c" and "libc" name libc.so.6 and
/// libc-2.31.so, but not libcrypt.so.1 or libc-client.so.
bool names_library(std::string_view name, std::string_view file);

}  // namespace perfhook::symbols::detail
