#pragma once

#include <cstdint>

namespace perfhook::bpf::detail {

enum class Machine { x86_64, arm64 };

#if defined(__aarch64__)
constexpr Machine this_machine = Machine::arm64;
#else
constexpr Machine this_machine = Machine::x86_64;
#endif

/// Where struct pt_regs keeps the program counter.
constexpr uint32_t program_counter_offset = this_machine == Machine::arm64 ? 256 : 128;

}  // namespace perfhook::bpf::detail
