#pragma once

#include <string>
#include <vector>

#include "symbols/elf_image.hpp"

namespace perfhook::symbols::detail {

struct PltStub {
  uint64_t address = 0;
  uint64_t size = 0;
  /// Empty if the stub leads to an IFUNC of the same file, which `chooser` then locates.
  std::string callee;
  Address chooser{};
};

/// The stubs of an x86-64 or arm64 image. No symbol table names them.
std::vector<PltStub> plt_stubs(const ElfImage& image);

}  // namespace perfhook::symbols::detail
