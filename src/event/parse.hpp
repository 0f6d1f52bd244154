#pragma once

#include <perfhook/event.hpp>
#include <perfhook/tracepoint_format.hpp>

#include <string_view>
#include <vector>

#include "event/pmu.hpp"

namespace perfhook::detail {

/// Event::parse_groups() for the machine that `pmus` describes.
std::vector<std::vector<Event>> parse_event_groups(std::string_view text, const PmuTree& pmus);

/// Reads the text of a tracepoint's `format` file.
TracepointFormat parse_tracepoint_format(std::string_view category, std::string_view name,
                                         std::string_view text);

}  // namespace perfhook::detail
