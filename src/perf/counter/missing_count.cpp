#include "perf/counter/missing_count.hpp"

#include "base/text.hpp"

namespace perfhook::detail {

std::optional<std::string> explain_missing_count(const Event& leader, size_t size,
                                                 const Count& count) {
  const std::string name =
      size == 1 ? quote(leader.name())
                : formatted("The group of {} events led by {}", size, quote(leader.name()));
  if (count.evicted()) {
    return name +
           " is pinned but found no free counter, so the kernel stopped it. Pin fewer events, or "
           "let them take turns.";
  }
  if (count.enabled_ns() == 0 || count.running_ns() > 0) return std::nullopt;
  if (size == 1) {
    return name +
           " never ran: other events held the PMU's counters for all of its time. Count fewer "
           "events, or for longer.";
  }
  return name +
         " never ran: it needs more counters at once than the PMU had free, or ended before its "
         "turn. Split the group; pinned events and the NMI watchdog hold counters too.";
}

}  // namespace perfhook::detail
