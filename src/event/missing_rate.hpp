#pragma once

#include <perfhook/error.hpp>
#include <perfhook/event.hpp>

#include "base/text.hpp"

namespace perfhook::detail {

/// The Error for an event that must overflow and has no rate. `consequence` completes "so ...", and
/// `before` is what the user writes before the event.
inline Error missing_rate(const Event& event, std::string_view consequence,
                          std::string_view before = {}) {
  const std::string plain =
      concat(before, event.generic_name().empty() ? "EVENT" : event.generic_name());
  const char* mode = !event.counts_kernel() ? "u" : !event.counts_user() ? "k" : "";
  return {ErrorKind::invalid_argument,
          concat(quote(event.name()), " has neither a period nor a frequency, so ", consequence),
          concat("write ", plain, "/period=1000000/", mode, " for once in so many events, or ",
                 plain, "/freq=99/", mode, " for so many times a second")};
}

}  // namespace perfhook::detail
