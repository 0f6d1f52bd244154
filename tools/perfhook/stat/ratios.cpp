#include "stat/ratios.hpp"

#include <algorithm>
#include <array>

#include "base/text.hpp"
#include "report/text.hpp"

namespace perfhook::cli {
namespace {

struct RatioRule {
  std::string_view event;
  std::string_view partner;
  bool is_percentage;
  std::string_view meaning;
  std::string_view title;
};

constexpr std::string_view either_clock = "clock";

constexpr std::array<RatioRule, 6> ratio_rules{{
    {"instructions", "cycles", false, "instructions per cycle (IPC)", "IPC"},
    {"cycles", either_clock, false, "GHz", "GHz"},
    {"branch-misses", "branches", true, "of branches missed", "missed"},
    {"cache-misses", "cache-references", true, "of cache references missed", "missed"},
    {"stalled-cycles-frontend", "cycles", true, "of cycles stalled in the front end", "stalled"},
    {"stalled-cycles-backend", "cycles", true, "of cycles stalled in the back end", "stalled"},
}};

// "LLC-load-misses" goes with "LLC-loads".
std::optional<std::string> accesses_behind(const Event& event) {
  constexpr std::string_view misses = "-misses";
  const std::string& name = event.generic_name();
  if (event.kind() != EventKind::cache || !name.ends_with(misses)) return std::nullopt;
  const std::string stem = name.substr(0, name.size() - misses.size());
  return stem + (stem.ends_with("prefetch") ? "es" : "s");
}

bool is_partner(const Event& candidate, std::string_view partner, const Event& event) {
  // A clock counts both modes, whatever its modifiers.
  if (partner == either_clock) {
    return candidate.is_clock() && event.counts_user() && event.counts_kernel();
  }
  return candidate.generic_name() == partner && candidate.counts_user() == event.counts_user() &&
         candidate.counts_kernel() == event.counts_kernel();
}

std::optional<Ratio> apply_ratio_rule(const RatioRule& rule, size_t position, const Event& event,
                                      std::span<const PlannedEvent> all) {
  // Of several partners, the nearest is the likeliest to share the event's group.
  std::optional<size_t> best;
  const auto distance = [&](size_t other) {
    return std::max(other, position) - std::min(other, position);
  };
  for (const PlannedEvent& other : all) {
    if (!other.position || !is_partner(other.event, rule.partner, event)) continue;
    if (!best || distance(*other.position) < distance(*best)) best = other.position;
  }
  if (!best) return std::nullopt;
  return Ratio{position, *best, rule.is_percentage, rule.meaning, rule.title};
}

}  // namespace

// The members of a group run for exactly the same time.
bool Ratio::is_estimate(std::span<const Count> counts) const {
  const Count& above = counts[numerator];
  const Count& below = counts[denominator];
  return above.running_ns() != below.running_ns() && (above.coverage() < 1 || below.coverage() < 1);
}

std::optional<std::string> Ratio::text(std::span<const Count> counts) const {
  const std::optional<uint64_t> above = counts[numerator].scaled();
  const std::optional<uint64_t> below = counts[denominator].scaled();
  if (!above || !below || *below == 0) return std::nullopt;
  const double ratio = static_cast<double>(*above) / static_cast<double>(*below);
  return (is_estimate(counts) ? "~" : "") +
         (is_percentage ? with_decimals(100 * ratio, 2) + "%" : with_decimals(ratio, 2));
}

std::optional<Ratio> find_ratio(const PlannedEvent& event, std::span<const PlannedEvent> all) {
  if (!event.position) return std::nullopt;
  if (const auto accesses = accesses_behind(event.event)) {
    return apply_ratio_rule({{}, *accesses, true, "of those accesses missed", "missed"},
                            *event.position, event.event, all);
  }
  for (const RatioRule& rule : ratio_rules) {
    if (rule.event == event.event.generic_name()) {
      return apply_ratio_rule(rule, *event.position, event.event, all);
    }
  }
  return std::nullopt;
}

std::vector<std::string> notes_on_ratios(std::span<const PlannedEvent> events,
                                         std::span<const Count> counts) {
  std::vector<std::string> notes;
  const auto took_turns = [](const Count& count) {
    return count.running_ns() < count.enabled_ns();
  };
  if (std::none_of(counts.begin(), counts.end(), took_turns)) return notes;
  for (const PlannedEvent& event : events) {
    const std::optional<Ratio> ratio = find_ratio(event, events);
    if (!ratio || !ratio->text(counts) || !ratio->is_estimate(counts)) continue;
    const auto partner = std::find_if(events.begin(), events.end(), [&](const PlannedEvent& other) {
      return other.position == ratio->denominator;
    });
    const std::string& above = event.event.name();
    const std::string& below = partner->event.name();
    notes.push_back(
        formatted("{} and {} were counted at different times, so their ratio is an estimate; to "
                  "count them together, write '{{{},{}}}'",
                  quote(above), quote(below), below, above));
  }
  return notes;
}

}  // namespace perfhook::cli
