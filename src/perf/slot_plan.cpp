#include "perf/slot_plan.hpp"

#include <linux/perf_event.h>
#include <perfhook/error.hpp>

#include <algorithm>

#include "base/text.hpp"

namespace perfhook::detail {
namespace {

bool is_tied_to_a_pmu(const EventSpec& event) {
  const Encoding& first = event.encodings.front();
  return event.encodings.size() > 1 || first.cpus || first.uncore;
}

// A core type's events differ in their type field, so its CPUs identify it. Uncore boxes share
// their CPUs, so their type does.
bool on_same_pmu(const Encoding& a, const Encoding& b) {
  return a.uncore == b.uncore && (a.uncore ? a.type == b.type : a.cpus == b.cpus);
}

const Encoding* encoding_beside(const EventSpec& event, const Encoding& anchor) {
  if (!is_tied_to_a_pmu(event)) return &event.encodings.front();
  const auto found = std::find_if(event.encodings.begin(), event.encodings.end(),
                                  [&](const Encoding& e) { return on_same_pmu(e, anchor); });
  return found != event.encodings.end() ? &*found : nullptr;
}

}  // namespace

GroupLayout::GroupLayout(std::span<const Event> events) {
  const EventSpec* anchor = &EventSpec::of(events.front());
  for (const Event& event : events) {
    const EventSpec& spec = EventSpec::of(event);
    if (!is_tied_to_a_pmu(spec)) continue;
    if (!is_tied_to_a_pmu(*anchor) || spec.encodings.size() > anchor->encodings.size()) {
      anchor = &spec;
    }
  }

  uncore_ = anchor->encodings.front().uncore;
  for (const Encoding& place : anchor->encodings) {
    Pmu& pmu = pmus_.emplace_back(Pmu{{}, place.cpus});
    for (const Event& event : events) {
      const Encoding* encoding = encoding_beside(EventSpec::of(event), place);
      if (encoding == nullptr) {
        throw Error(ErrorKind::invalid_argument,
                    formatted("cannot group {} with {}: they do not run on the same PMUs",
                              quote(event.name()), quote(anchor->name)),
                    "name the same PMU for both, or count them in separate groups");
      }
      pmu.encodings.push_back(*encoding);
    }
  }
}

std::vector<Slot> GroupLayout::plan_slots(std::span<const int> tids, const CpuSet& cpus,
                                          bool per_cpu) const {
  std::vector<Slot> on_each_cpu;
  for (size_t pmu = 0; pmu < pmus_.size(); ++pmu) {
    for (const int cpu : pmus_[pmu].cpus ? cpus&* pmus_[pmu].cpus : cpus) {
      on_each_cpu.push_back({Slot::any, cpu, pmu});
    }
  }
  if (tids.empty()) return on_each_cpu;

  // Time on a core type that cannot count the event would pass for multiplexing.
  per_cpu = per_cpu || on_each_cpu.size() < cpus.size();
  std::vector<Slot> slots;
  for (const int tid : tids) {
    if (per_cpu) {
      for (const Slot& slot : on_each_cpu) slots.push_back({tid, slot.cpu, slot.pmu});
    } else {
      for (size_t pmu = 0; pmu < pmus_.size(); ++pmu) slots.push_back({tid, Slot::any, pmu});
    }
  }
  return slots;
}

bool GroupLayout::can_be_multiplexed() const {
  const auto& encodings = pmus_.front().encodings;
  return std::any_of(encodings.begin(), encodings.end(), [](const Encoding& encoding) {
    return encoding.type != PERF_TYPE_SOFTWARE && encoding.type != PERF_TYPE_TRACEPOINT &&
           encoding.type != PERF_TYPE_BREAKPOINT;
  });
}

}  // namespace perfhook::detail
