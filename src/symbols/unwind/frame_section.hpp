#pragma once

#include "symbols/elf_image.hpp"
#include "symbols/unwind/rule_list.hpp"

namespace perfhook::symbols::detail {

struct AddressRange {
  uint64_t start = 0;
  uint64_t end = 0;

  [[nodiscard]] bool holds(uint64_t address) const noexcept {
    return address >= start && address < end;
  }
  auto operator<=>(const AddressRange&) const = default;
};

/// The bounds of each function that .eh_frame describes, sorted. They outlast stripping. Damage to
/// that section ends the list early.
std::vector<AddressRange> function_ranges(const ElfImage& image);

/// Each adds what that section says, if the image has it. They throw DamagedCfi, TooManyRules, or
/// what ElfImage does.
void read_eh_frame(const ElfImage& image, RuleList& rules);
void read_debug_frame(const ElfImage& image, RuleList& rules);

}  // namespace perfhook::symbols::detail
