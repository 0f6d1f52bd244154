// usage: slot_plan CPUS
// Prints the microseconds in which the slots of a system-wide group are planned for so many CPUs.

#include "perf/slot_plan.hpp"

#include <algorithm>
#include <array>
#include <string>

#include "held_command.h"
#include "stopwatch.h"

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  const size_t count = std::stoul(argv[1]);
  const std::string cpus = "0-" + std::to_string(count - 1);
  const std::array events{perfhook::events::cpu_clock(), perfhook::events::page_faults()};
  double least = 1e9;
  for (int round = 0; round < 50; ++round) {
    const double start = now_ms();
    const perfhook::detail::GroupLayout layout{events};
    require(layout.plan_slots({}, perfhook::CpuSet::parse(cpus), false).size() == count, "plan");
    least = std::min(least, now_ms() - start);
  }
  std::printf("%f\n", least * 1000);
}
