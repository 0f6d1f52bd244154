#pragma once

#include <string_view>

#include "event/event_spec.hpp"
#include "event/event_text.hpp"

namespace perfhook::detail {

/// Whether `text` is one or more modifier letters.
bool is_modifier_text(std::string_view text);

/// Adds `letters`, a part of `text`, to those that the event has, and brings its name up to date.
void add_modifiers(EventSpec& spec, std::string_view letters, const EventText& text);

}  // namespace perfhook::detail
