#pragma once

#include <elf.h>
#include <perfhook/detail/unwind_step.h>

#include <array>
#include <cstdint>

// Rules in the terms of the machine that this is built for.
namespace perfhook::symbols::detail {

using Rule = perfhook_rule;

#ifdef __x86_64__
inline constexpr uint16_t own_machine = EM_X86_64;

/// The walk's number for a register that DWARF has numbered.
constexpr uint8_t walk_register(uint64_t dwarf) {
  constexpr std::array<uint8_t, 17> places{10, 12, 11, 5, 13, 14, 4, 19, 9,
                                           8,  7,  6,  3, 2,  1,  0, 16};
  return dwarf < places.size() ? places[dwarf] : uint8_t{PERFHOOK_REG_NONE};
}

/// For code that has `used` bytes of its own on the stack, and has changed no register of note.
constexpr Rule frameless_rule(int32_t used = 0) {
  return {.offset = {8 + used, -8, 0, 0},
          .base = {PERFHOOK_REG_SP, PERFHOOK_REG_CFA, PERFHOOK_REG_FP, PERFHOOK_REG_EXTRA},
          .loads = {0, 1, 0, 0},
          .kind = PERFHOOK_RULE_CALL};
}
#else
inline constexpr uint16_t own_machine = EM_AARCH64;

constexpr uint8_t walk_register(uint64_t dwarf) {
  return static_cast<uint8_t>(dwarf <= PERFHOOK_REG_IP ? dwarf : uint64_t{PERFHOOK_REG_NONE});
}

constexpr Rule frameless_rule(int32_t used = 0) {
  return {.offset = {used, 0, 0, 0},
          .base = {PERFHOOK_REG_SP, PERFHOOK_REG_EXTRA, PERFHOOK_REG_FP, PERFHOOK_REG_NONE},
          .kind = PERFHOOK_RULE_CALL};
}
#endif

}  // namespace perfhook::symbols::detail
