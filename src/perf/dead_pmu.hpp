#pragma once

#include <perfhook/event.hpp>

namespace perfhook::detail {

/// Some hypervisors let hardware events open and then count nothing, which would pass for a true 0.
/// Throws `not_supported` if the event is one of those. It counts a few of the caller's own cycles,
/// until that has once worked, and lets the event pass if it cannot tell.
void refuse_dead_pmu(const Event& event);

}  // namespace perfhook::detail
