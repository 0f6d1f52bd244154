#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "symbols/symbol_table.hpp"

namespace perfhook::symbols::detail {

/// The rules of ElfFile::resolve(). `path` is for messages.
std::vector<const FunctionSymbol*> resolve_function(const SymbolTable& table, std::string_view name,
                                                    const std::string& path,
                                                    std::vector<std::string>& notes);

}  // namespace perfhook::symbols::detail
