#pragma once

#include "symbols/elf_image.hpp"
#include "symbols/unwind/rule_list.hpp"

namespace perfhook::symbols::detail {

/// Each adds what that section says, if the image has it. They throw DamagedCfi, TooManyRules, or
/// what ElfImage does.
void read_eh_frame(const ElfImage& image, RuleList& rules);
void read_debug_frame(const ElfImage& image, RuleList& rules);

}  // namespace perfhook::symbols::detail
