#pragma once

#include "symbols/elf_image.hpp"
#include "symbols/unwind/rule_list.hpp"

namespace perfhook::symbols::detail {

/// Adds rules for the code that linkers, C libraries and the kernel leave undescribed, but whose
/// shape is known: PLTs, _init and _fini, the entry point, and arm64's return from a signal.
void assume_known_code(const ElfImage& image, RuleList& rules);

}  // namespace perfhook::symbols::detail
