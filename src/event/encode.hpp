#pragma once

#include <optional>
#include <span>

#include "event/event_spec.hpp"
#include "event/generic.hpp"
#include "event/pmu.hpp"

// Events whose numbers need no PMU's format. None has its name yet.
namespace perfhook::detail {

/// With an encoding for each of `cores`, or with one for any CPU if there are none.
EventSpec encode_generic(const GenericEvent& event, std::span<const Pmu> cores);
/// For each type of core that the machine has.
EventSpec encode_generic(const GenericEvent& event, const PmuTree& pmus);

EventSpec encode_breakpoint(uint64_t address, events::Access access,
                            std::optional<uint64_t> length);

EventSpec encode_tracepoint(uint64_t id);

}  // namespace perfhook::detail
