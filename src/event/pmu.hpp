#pragma once

#include <perfhook/cpu_set.hpp>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "event/event_spec.hpp"

namespace perfhook::detail {

/// One folder of /sys/bus/event_source/devices.
struct Pmu {
  std::string name;
  std::string folder;
  uint32_t type = 0;
  bool is_core = false;
  /// A core PMU's `cpus`, or another's `cpumask`.
  std::optional<CpuSet> cpus;
};

/// The PMUs of a machine. It remembers nothing, as drivers and CPUs come and go, and each call
/// reads only what it needs.
class PmuTree {
 public:
  explicit PmuTree(std::string_view sysfs = "/sys");

  [[nodiscard]] std::vector<std::string> names() const;
  [[nodiscard]] std::optional<Pmu> find(std::string_view name) const;
  /// A PMU for each type of core, or none unless there are several types.
  [[nodiscard]] std::vector<Pmu> hybrid_cores() const;

 private:
  std::string devices_;
};

}  // namespace perfhook::detail
