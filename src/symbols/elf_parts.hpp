#pragma once

#include "symbols/symbol_table.hpp"

// What an ElfFile is made of, for the library's own use. The results live as long as the file.
namespace perfhook::symbols::detail {

const ElfImage& image_of(const ElfFile& file);
const SymbolTable& symbols_of(const ElfFile& file);

}  // namespace perfhook::symbols::detail
