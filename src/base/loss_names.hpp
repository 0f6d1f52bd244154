#pragma once

#include <array>
#include <string_view>

namespace perfhook::detail {

/// What reports call each Loss::Kind, in the order of that enum.
inline constexpr std::array<std::string_view, 6> loss_names{
    "map_full", "stack_lost", "ring_lost", "handler_skipped", "throttled", "cpu_gaps"};

}  // namespace perfhook::detail
