#pragma once

#include "symbols/symbol_table.hpp"

// What an ElfFile is made of, for the library's own use. The results live as long as the file.
namespace perfhook::symbols::detail {

const ElfImage& image_of(const ElfFile& file);
const SymbolTable& symbols_of(const ElfFile& file);

/// Closes the root folder of the process in which the file was found. Only symbols that have yet to
/// be read would need it.
void release_root(const ElfFile& file);

}  // namespace perfhook::symbols::detail
