#pragma once

#include <perfhook/cpu_set.hpp>
#include <perfhook/event.hpp>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace perfhook::detail {

/// An event's numbers on one PMU.
struct Encoding {
  uint32_t type = 0;
  uint64_t config = 0;
  uint64_t config1 = 0;  ///< Also a breakpoint's address.
  uint64_t config2 = 0;  ///< Also a breakpoint's length.
  uint64_t config3 = 0;
  uint32_t bp_type = 0;
  /// Where it may be opened: one core type's CPUs, or an uncore PMU's cpumask. Empty is anywhere.
  std::optional<CpuSet> cpus;
  /// It counts for a whole package, so it cannot follow a task or cgroup, or overflow.
  bool uncore = false;

  bool operator==(const Encoding&) const = default;
};

struct Modifiers {
  bool exclude_user = false;
  bool exclude_kernel = false;
  bool exclude_hv = false;
  bool exclude_idle = false;
  bool exclude_host = false;
  bool exclude_guest = false;
  bool pinned = false;
  bool exclusive = false;
  uint8_t precise_ip = 0;
  bool best_precision = false;  ///< The highest precise_ip that opens.
};

/// What an Event holds.
struct EventSpec {
  std::string name;
  /// One for each PMU that counts it: per core type on a hybrid machine, per box for uncore.
  /// Their counts are summed. Never empty.
  std::vector<Encoding> encodings;
  Modifiers modifiers;
  std::optional<Rate> rate;

  EventKind kind = EventKind::software;
  std::string generic_name;
  double scale = 1;
  std::string unit;
  /// The text before the modifiers, to which new ones are added. Empty after a `name=` term.
  std::string stem;
  /// The modifiers as they were written.
  std::string letters;

  static const EventSpec& of(const Event& event) noexcept { return *event.spec_; }
  [[nodiscard]] Event to_event() const { return Event{std::make_shared<const EventSpec>(*this)}; }
};

}  // namespace perfhook::detail
