#include <perfhook/counter.hpp>

#include <sys/mman.h>
#include <sys/resource.h>

#include <algorithm>
#include <cerrno>

#include "base/text.hpp"
#include "doctor/trials.hpp"
#include "event/pmu.hpp"
#include "perf/counter/user_page.hpp"
#include "perf/diagnosis.hpp"
#include "perf/event_set.hpp"
#include "sys/failure.hpp"
#include "sys/file.hpp"

namespace perfhook::bpf::detail {
namespace {

using perfhook::detail::EventSet;

// It is never enabled, so it sees nothing, whatever its target.
EventSet open_disabled(const Event& event, const Target& target = {},
                       std::optional<Rate> rate = {}) {
  return {{{event, rate}}, target};
}

CpuSet one_online_cpu() { return {*CpuSet::online().begin()}; }

std::string locked_memory_limits() {
  rlimit limit{};
  ::getrlimit(RLIMIT_MEMLOCK, &limit);
  const auto allowance = sys::read_number("/proc/sys/kernel/perf_event_mlock_kb");
  return formatted(
      "perf_event_mlock_kb {} for each CPU, then RLIMIT_MEMLOCK {}",
      allowance ? formatted("{}", *allowance) : "unknown",
      limit.rlim_cur == RLIM_INFINITY ? "unlimited" : formatted("{} KiB", limit.rlim_cur / 1024));
}

}  // namespace

std::string try_perf_events() {
  open_disabled(events::task_clock().user_only());
  return sys::Privilege::current().describe();
}

std::string try_kernel_mode() {
  open_disabled(events::task_clock());
  return "events can cover kernel mode";
}

std::string try_whole_system() {
  open_disabled(events::dummy(), Target::system().on_cpus(one_online_cpu()));
  return "events can cover whole CPUs; online: " + CpuSet::online().to_string();
}

std::string try_cgroup_events() {
  open_disabled(events::dummy(), Target::cgroup("/").on_cpus(one_online_cpu()));
  return "events can follow a cgroup";
}

void expect_hardware_pmu() {
  const auto machine = perfhook::detail::Circumstances::current();
  // Without sysfs only an attempt can tell.
  if (machine.has_pmu || perfhook::detail::PmuTree{}.names().empty()) return;
  throw Error(ErrorKind::not_supported, "this machine exposes no hardware PMU",
              "in a virtual machine, enable PMU passthrough; 'cpu-clock' works without it");
}

std::string try_hardware_pmu() {
  Counter cycles{events::cycles().user_only()};
  std::vector<std::string> names;
  const Count count = cycles.measure([&] {
    for (const auto& pmu : perfhook::detail::PmuTree{}.all()) {
      if (pmu.is_core) names.push_back(pmu.name);
    }
  });
  if (!count.scaled()) {
    throw Error(ErrorKind::limit_reached, "'cycles' opens but was given no counter",
                "stop the other profilers that are running");
  }
  return "cycles are counted by " + perfhook::detail::join(names, " and ");
}

std::string try_hardware_overflow() {
  open_disabled(events::cycles().user_only(), {}, Rate::period(1'000'000));
  return "hardware events take a period";
}

std::string try_user_space_reads() {
  using perfhook::detail::UserPage;
  EventSet cycles{{{.event = events::cycles().user_only(), .configure = UserPage::request}}, {}};
  cycles.enable();
  // On a hybrid machine only the slot for the current type of core can be read.
  const bool is_read = std::any_of(cycles.slots().begin(), cycles.slots().end(), [](auto& slot) {
    perfhook::detail::Reading reading;
    return UserPage{slot.fd()}.read(reading);
  });
  if (is_read) return "a thread reads its counters without a system call";
  const auto arm_switch = sys::read_number("/proc/sys/kernel/perf_user_access");
  throw Error(ErrorKind::not_supported, "each read of a counter takes a system call",
              arm_switch == 0
                  ? "set the sysctl kernel.perf_user_access=1"
                  : "x86 needs 1 in /sys/bus/event_source/devices/cpu/rdpmc and the tsc "
                    "clock source; arm64 needs Linux 5.17 or newer");
}

std::string try_breakpoints() {
  const uint64_t watched = 0;
  const auto address = reinterpret_cast<uintptr_t>(&watched);
  open_disabled(events::breakpoint(address, events::Access::write, sizeof watched).user_only());
  return "an address can be watched";
}

std::string try_ring_memory() {
  constexpr size_t ring_bytes = size_t{256} * 1024;
  std::vector<sys::Mapping> rings;
  for (const int cpu : CpuSet::online()) {
    EventSet event = open_disabled(events::dummy().user_only(), Target{}.on_cpus({cpu}));
    rings.emplace_back(event.slots().front().fd(), ring_bytes + sys::page_size(),
                       PROT_READ | PROT_WRITE);
    if (rings.back()) continue;
    const int errnum = errno;
    throw sys::failure(errnum,
                       "cannot map a ring of 256 KiB on each CPU under " + locked_memory_limits(),
                       "raise 'ulimit -l' or the sysctl kernel.perf_event_mlock_kb, or stop this "
                       "user's other profilers");
  }
  return "a ring of 256 KiB fits on each CPU; " + locked_memory_limits();
}

}  // namespace perfhook::bpf::detail
