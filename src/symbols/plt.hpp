#pragma once

#include <map>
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

/// What the loader puts in a slot of the global offset table. Both are empty for an IFUNC.
struct GotEntry {
  /// Looked up when the program is loaded.
  std::string symbol;
  /// In the same file.
  uint64_t address = 0;
};

/// By the slot's address. Code that is built without a PLT, such as Rust's, jumps through these.
std::map<uint64_t, GotEntry> got_entries(const ElfImage& image);

}  // namespace perfhook::symbols::detail
