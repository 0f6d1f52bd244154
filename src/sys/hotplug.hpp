#pragma once

#include <cstdint>

namespace perfhook::sys {

/// A number that changes each time the CPU comes back online, so that an absence shows even when
/// it fell between two looks. 0 while it is offline.
uint64_t cpu_incarnation(int cpu);

}  // namespace perfhook::sys
