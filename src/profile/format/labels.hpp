#pragma once

#include <perfhook/profile/profile.hpp>

#include <string>
#include <string_view>

#include "base/writing.hpp"

// The words and figures that the formats share.
namespace perfhook::profile::detail {

using perfhook::detail::with_decimals;

/// Stands in for the frames of a sample that has none.
inline constexpr const char* no_stack_mark = "[no stack]";

/// Throws unless every stack's frames and `with` totals are there.
void check_stacks(const Profile& profile);

/// Printable, and never empty.
std::string label(std::string_view name);

/// "12.35%"
std::string share(uint64_t part, uint64_t whole);

/// "1200 samples of cpu-clock (1.21 s) over 2.50 s", the share that is whole, and any loss.
std::string summary(const Profile& profile);

}  // namespace perfhook::profile::detail
