#include "perf/dead_pmu.hpp"

#include <perfhook/error.hpp>

#include <unistd.h>

#include <atomic>
#include <optional>

#include "base/text.hpp"
#include "sys/perf.hpp"

namespace perfhook::detail {
namespace {

// Empty if the counter did not open, or had no turn on the PMU.
std::optional<uint64_t> count_own_cycles() {
  perf_event_attr attr{};
  attr.type = PERF_TYPE_HARDWARE;
  attr.config = PERF_COUNT_HW_CPU_CYCLES;
  attr.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
  attr.exclude_kernel = 1;
  attr.exclude_hv = 1;
  const sys::Fd counter = sys::open_perf_event(attr, {.tid = 0});
  if (!counter) return std::nullopt;
  for (int turn = 0; turn < 1000; ++turn) asm volatile("");
  struct {
    uint64_t cycles, enabled_ns, running_ns;
  } reading{};
  if (::read(counter.get(), &reading, sizeof reading) != sizeof reading) return std::nullopt;
  const bool ran_throughout = reading.running_ns > 0 && reading.running_ns == reading.enabled_ns;
  return reading.cycles > 0 || ran_throughout ? std::optional{reading.cycles} : std::nullopt;
}

}  // namespace

void refuse_dead_pmu(const Event& event) {
  static std::atomic<bool> has_counted = false;
  if (!event.needs_hardware_pmu() || has_counted) return;
  const std::optional<uint64_t> cycles = count_own_cycles();
  if (!cycles) return;
  if (*cycles == 0) {
    throw Error(ErrorKind::not_supported,
                quote(event.name()) + " opens, but this machine's hardware PMU counts nothing",
                "its hypervisor only pretends to have one; enable PMU passthrough, or use a "
                "software event such as 'cpu-clock'");
  }
  has_counted = true;
}

}  // namespace perfhook::detail
