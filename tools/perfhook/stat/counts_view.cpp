#include "stat/counts_view.hpp"

#include <algorithm>
#include <cmath>

#include "base/text.hpp"
#include "report/writers.hpp"
#include "stat/ratios.hpp"

namespace perfhook::cli {
namespace {

bool has_own_unit(const Event& event) {
  return !event.is_clock() && (event.scale() != 1 || !event.unit().empty());
}

Row counter_row(const PlannedEvent& planned, const Tally& tally) {
  Value::Record key{{"event", planned.event.name()}};
  key.insert(key.end(), tally.key.begin(), tally.key.end());
  if (!planned.position) {
    return {key, Value::Record{{"count"}, {"raw"}, {"enabled_ns"}, {"running_ns"}}};
  }
  const Count& count = tally.counts[*planned.position];
  const std::optional<uint64_t> figure = reported_count(count);
  Value::Record value{{"count", figure},
                      {"raw", count.raw()},
                      {"enabled_ns", count.enabled_ns()},
                      {"running_ns", count.running_ns()}};
  if (has_own_unit(planned.event)) {
    const double scale = planned.event.scale();
    value.push_back({"amount", figure ? Value(static_cast<double>(*figure) * scale) : Value()});
    value.push_back({"unit", planned.event.unit()});
  }
  return {key, value};
}

std::string count_text(const PlannedEvent& planned, const Tally& tally) {
  if (!planned.position) return planned.refusal;
  const std::optional<uint64_t> figure = reported_count(tally.counts[*planned.position]);
  if (!figure) return "not counted";
  const Event& event = planned.event;
  if (event.is_clock()) return cell_text(*figure, Unit::nanoseconds);
  if (!has_own_unit(event)) return with_commas(*figure);
  const std::string amount = event.scale() == 1
                                 ? with_commas(*figure)
                                 : with_decimals(static_cast<double>(*figure) * event.scale(), 2);
  return event.unit().empty() ? amount : amount + " " + event.unit();
}

// Empty for an exact count. It is rounded down, so that an estimate never shows 100%.
std::string coverage_text(const PlannedEvent& planned, const Tally& tally) {
  if (!planned.position) return {};
  const Count& count = tally.counts[*planned.position];
  if (count.running_ns() >= count.enabled_ns()) return {};
  return with_decimals(std::floor(count.coverage() * 1000) / 10, 1) + "%";
}

std::string derived_text(const PlannedEvent& planned, std::span<const PlannedEvent> all,
                         const Tally& totals, const CountsContext& context) {
  if (const std::optional<Ratio> ratio = find_ratio(planned, all)) {
    const std::optional<std::string> text = ratio->text(totals.counts);
    return text ? *text + " " + std::string(ratio->meaning) : "";
  }
  if (!planned.position || context.elapsed.count() <= 0) return {};
  const std::optional<uint64_t> figure = reported_count(totals.counts[*planned.position]);
  if (!figure) return {};
  const double per_ns = static_cast<double>(*figure) / static_cast<double>(context.elapsed.count());
  const Event& event = planned.event;
  if (event.is_clock()) {
    return with_decimals(per_ns, 2) +
           (context.clocks_include_idle ? " CPUs, idle time included" : " CPUs used");
  }
  const double per_second = per_ns * 1e9 * event.scale();
  const bool is_whole = per_second >= 100 && per_second < 1e19;
  return formatted(
      "{}{} per second",
      is_whole ? with_commas(static_cast<uint64_t>(per_second)) : with_decimals(per_second, 2),
      event.unit().empty() ? "" : " " + event.unit());
}

// CPUs keep their order, and tasks go by their first count.
std::vector<const Tally*> tallies_in_display_order(std::span<const std::string> fields,
                                                   std::span<const Tally> tallies) {
  std::vector<const Tally*> order;
  for (const Tally& tally : tallies) order.push_back(&tally);
  if (fields.size() == 1 && fields.front() == "cpu") return order;
  std::stable_sort(order.begin(), order.end(), [](const Tally* a, const Tally* b) {
    return a->counts.front().scaled() > b->counts.front().scaled();
  });
  return order;
}

}  // namespace

std::optional<uint64_t> reported_count(const Count& count) {
  if (count.enabled_ns() == 0 && !count.evicted()) return count.raw();
  return count.scaled();
}

Table counters_table(std::span<const PlannedEvent> events, std::span<const Tally> tallies) {
  Table table{.name = "counters",
              .columns = {{"enabled_ns", Measure::counter, Unit::nanoseconds},
                          {"running_ns", Measure::counter, Unit::nanoseconds},
                          {"unit", Measure::gauge}},
              .layout = Table::Layout::as_given};
  table.rows.reserve(events.size() * tallies.size());
  for (const PlannedEvent& planned : events) {
    for (const Tally& tally : tallies) table.rows.push_back(counter_row(planned, tally));
  }
  return table;
}

std::string draw_totals(std::span<const PlannedEvent> events, const Tally& totals,
                        const CountsContext& context, const Style& style) {
  const bool is_estimated = std::any_of(events.begin(), events.end(), [&](const PlannedEvent& e) {
    return !coverage_text(e, totals).empty();
  });
  std::vector<Grid::Heading> headings{{"event"}, {"count", Grid::right}};
  if (is_estimated) headings.push_back({"coverage", Grid::right});
  headings.emplace_back();
  Grid grid{std::move(headings)};
  for (const PlannedEvent& planned : events) {
    std::vector<std::string> cells{planned.event.name(), count_text(planned, totals)};
    if (is_estimated) cells.push_back(coverage_text(planned, totals));
    cells.push_back(derived_text(planned, events, totals, context));
    grid.add(std::move(cells));
  }
  return grid.to_string(style) + style.dim(short_duration(context.elapsed) + " elapsed") + "\n";
}

std::string draw_breakdown(std::span<const PlannedEvent> events,
                           std::span<const std::string> fields, std::span<const Tally> tallies,
                           const Style& style) {
  std::vector<Grid::Heading> headings;
  for (const std::string& field : fields) {
    headings.push_back({field, field == "comm" || field == "cgroup" ? Grid::left : Grid::right});
  }
  std::string refused;
  std::vector<std::pair<const PlannedEvent*, std::optional<Ratio>>> columns;
  for (const PlannedEvent& planned : events) {
    if (!planned.position) {
      refused += printable(planned.event.name()) + ": " + planned.refusal + "\n";
      continue;
    }
    const std::optional<Ratio> ratio = find_ratio(planned, events);
    columns.emplace_back(&planned, ratio);
    headings.push_back({planned.event.name(), Grid::right});
    if (ratio) headings.push_back({std::string(ratio->title), Grid::right});
  }

  Grid grid{std::move(headings)};
  for (const Tally* tally : tallies_in_display_order(fields, tallies)) {
    std::vector<std::string> cells;
    for (const Value::Field& field : tally->key) {
      cells.push_back(field.value.is_number() ? field.value.to_string() : cell_text(field.value));
    }
    for (const auto& [planned, ratio] : columns) {
      const std::string coverage = coverage_text(*planned, *tally);
      cells.push_back(count_text(*planned, *tally) +
                      (coverage.empty() ? "" : " (" + coverage + ")"));
      if (ratio) cells.push_back(ratio->text(tally->counts).value_or("-"));
    }
    grid.add(std::move(cells));
  }
  return grid.to_string(style) + refused;
}

}  // namespace perfhook::cli
