#pragma once

#include <vector>

#include "event/event_spec.hpp"
#include "event/event_text.hpp"
#include "event/pmu.hpp"
#include "event/syntax.hpp"

namespace perfhook::detail {

/// What an event's head and terms stand for, with a stem and the modifiers in the head: one event,
/// or each match of a tracepoint pattern. The terms that every event takes must be gone.
std::vector<EventSpec> look_up_event(const EventSyntax& event, const EventText& text,
                                     const PmuTree& pmus);

}  // namespace perfhook::detail
