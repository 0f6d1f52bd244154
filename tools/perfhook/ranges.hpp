#pragma once

#include "base/key_limit.hpp"
#include "frame/quantity.hpp"

// What the library accepts for the sizes that options set. Checking them as they are read lets
// every refusal name the option and its true bounds.
namespace perfhook::cli::ranges {

inline constexpr Range keys{1, detail::most_measured_keys};
inline constexpr Range stacks{16, detail::most_measured_keys};
inline constexpr Range stack_depth{1, 1024};
inline constexpr Range ring_bytes{1, 1U << 30};
inline constexpr Range unwind_bytes{16U << 10, 1U << 30};

}  // namespace perfhook::cli::ranges
