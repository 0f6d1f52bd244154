#pragma once

#include <cstdint>

#include "bpf/contents/declarations.hpp"

namespace perfhook::bpf::detail {

/// A size for the ring of stacks, for hooks that can be hit every microsecond. It holds the copies
/// of over 10,000 shallow stacks, until a new process has its unwind tables.
constexpr uint64_t stack_ring_for_bursts = 32 << 20;

}  // namespace perfhook::bpf::detail
