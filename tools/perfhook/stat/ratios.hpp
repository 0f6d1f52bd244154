#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "stat/event_plan.hpp"

namespace perfhook::cli {

/// One event's count over another's.
struct Ratio {
  size_t numerator = 0;  ///< Both are a PlannedEvent::position.
  size_t denominator = 0;
  bool is_percentage = false;
  std::string_view meaning;  ///< Follows the number: "instructions per cycle".
  std::string_view title;    ///< Of a column: "IPC".

  /// Whether the two took turns on the PMU, and so saw different parts of the work.
  [[nodiscard]] bool is_estimate(std::span<const Count> counts) const;
  /// "1.25" or "3.10%", after a "~" if it is an estimate; empty unless both were counted and the
  /// denominator is not 0.
  [[nodiscard]] std::optional<std::string> text(std::span<const Count> counts) const;
};

/// The ratio that explains `event`, if its partner is counted too, and in the same modes.
std::optional<Ratio> find_ratio(const PlannedEvent& event, std::span<const PlannedEvent> all);

/// A note for each ratio among `events` that is an estimate in `counts`.
std::vector<std::string> notes_on_ratios(std::span<const PlannedEvent> events,
                                         std::span<const Count> counts);

}  // namespace perfhook::cli
