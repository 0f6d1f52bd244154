#pragma once

#include <chrono>
#include <span>

#include "report/text.hpp"
#include "stat/count_source.hpp"
#include "stat/event_plan.hpp"

namespace perfhook::cli {

/// The figure to report. An event whose target did not run at all counted exactly 0.
std::optional<uint64_t> reported_count(const Count& count);

/// A row for each event and tally.
Table counters_table(std::span<const PlannedEvent> events, std::span<const Tally> tallies);

struct CountsContext {
  std::chrono::nanoseconds elapsed{};
  /// A clock on a whole CPU runs while that is idle too.
  bool clocks_include_idle = false;
};

/// A line for each event, with its ratio and coverage.
std::string draw_totals(std::span<const PlannedEvent> events, const Tally& totals,
                        const CountsContext& context, const Style& style);

/// A line for each tally and a column for each event.
std::string draw_breakdown(std::span<const PlannedEvent> events,
                           std::span<const std::string> fields, std::span<const Tally> tallies,
                           const Style& style);

}  // namespace perfhook::cli
