#include "report/report.hpp"

#include "base/loss_names.hpp"

namespace perfhook::cli {

Column Table::column(std::string_view field) const {
  for (const Column& known : columns) {
    if (known.field == field) return known;
  }
  return {std::string(field), measure};
}

std::string_view LossEntry::name() const {
  return detail::loss_names.at(static_cast<size_t>(kind));
}

const std::vector<LossEntry>& loss_entries() {
  using Kind = Loss::Kind;
  static const std::vector<LossEntry> entries{
      {Kind::map_full, "update", "found no room in a map",
       "use fewer keys, or empty the map more often with --interval"},
      {Kind::stack_lost, "sample", "had no stack", "sample less often"},
      {Kind::ring_lost, "record", "found no room in a ring",
       "narrow the target, or sample less often"},
      {Kind::handler_skipped, "hit", "did not run the handler",
       "narrow the target, lengthen --interval, or stop other BPF tracers"},
      {Kind::throttled, "time", "the kernel paused an event for firing too often",
       "use a longer period or a lower frequency"},
      {Kind::cpu_gaps, "time", "a CPU came online and ran unobserved for up to a second",
       "keep to CPUs that stay online with --cpus"},
  };
  return entries;
}

}  // namespace perfhook::cli
