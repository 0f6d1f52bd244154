#pragma once

#include <perfhook/event.hpp>

#include <string_view>
#include <vector>

#include "event/pmu.hpp"

namespace perfhook::detail {

/// Event::parse_groups() for the machine that `pmus` describes.
std::vector<std::vector<Event>> parse_event_groups(std::string_view text, const PmuTree& pmus);

}  // namespace perfhook::detail
