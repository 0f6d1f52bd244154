#include <perfhook/cpu_set.hpp>
#include <perfhook/symbols/kernel_symbols.hpp>

#include <sys/resource.h>

#include "base/text.hpp"
#include "doctor/trials.hpp"
#include "event/vendor.hpp"
#include "perf/diagnosis.hpp"
#include "sys/cgroup.hpp"
#include "sys/failure.hpp"
#include "sys/file.hpp"
#include "sys/mounts.hpp"
#include "sys/tracefs.hpp"

namespace perfhook::bpf::detail {

std::string try_tracepoints() {
  const sys::Tracefs tracefs;
  if (!tracefs.format("sched", "sched_switch")) {
    throw Error(ErrorKind::not_supported, "tracefs lists no tracepoints",
                "use a kernel built with CONFIG_EVENT_TRACING");
  }
  return formatted(
      "{}{}",
      tracefs.path().empty() ? "read through a private mount of tracefs"
                             : "tracefs is at " + tracefs.path(),
      tracefs.format("syscalls", "sys_enter_read") ? "" : "; none for single syscalls");
}

std::string try_cgroup_v2() {
  sys::open_cgroup("/", sys::CgroupHierarchy::unified);
  return "mounted at " + sys::find_mount("cgroup2").value_or("");
}

std::string try_descriptors() {
  constexpr size_t events_per_cpu = 16;
  constexpr size_t spare = 64;
  const size_t wanted = events_per_cpu * CpuSet::online().size() + spare;
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  std::string limits = formatted("the hard limit is {}, and {} events on each CPU take about {}",
                                 limit.rlim_max, events_per_cpu, wanted);
  if (limit.rlim_max >= wanted) return limits;
  throw Error(ErrorKind::not_permitted, limits, sys::how_to_get_descriptors(wanted));
}

std::string try_sample_rate() {
  constexpr int64_t usual_hertz = 1000;
  const auto cap = perfhook::detail::Circumstances::current().max_sample_rate;
  if (!cap) {
    throw Error(ErrorKind::failed, "cannot read the sysctl kernel.perf_event_max_sample_rate",
                "mount procfs, or use a kernel built with CONFIG_PERF_EVENTS");
  }
  std::string limit = formatted("the kernel's cap is {} Hz", *cap);
  if (*cap >= usual_hertz) return limit;
  throw Error(ErrorKind::not_permitted, formatted("{}, below the usual {}", limit, usual_hertz),
              "set the sysctl kernel.perf_event_max_sample_rate=100000; the kernel lowers it by "
              "itself when interrupts are slow");
}

std::string try_kernel_symbols() {
  if (!symbols::KernelSymbols{}.addresses_hidden()) return "kernel frames can be named";
  const auto machine = perfhook::detail::Circumstances::current();
  const int64_t level = sys::read_number("/proc/sys/kernel/kptr_restrict").value_or(0);
  // At level 0 the kernel shows addresses to those who may profile it.
  throw Error(
      ErrorKind::not_permitted,
      formatted("/proc/kallsyms hides addresses; kptr_restrict is {}", level),
      level >= 2 ? "set the sysctl kernel.kptr_restrict=1, and run with CAP_SYSLOG"
                 : formatted("{}{}", machine.privilege.how_to_gain("cap_syslog"),
                             level == 0 ? "; or set the sysctl kernel.perf_event_paranoid=1" : ""));
}

std::string try_vendor_events() {
  if (!perfhook::detail::has_vendor_library()) {
    throw Error(ErrorKind::not_supported, "libpfm4 is not installed, or this build is without it",
                "install libpfm4, and build with libpfm4-dev");
  }
  const size_t known = perfhook::detail::vendor_events().size();
  if (known != 0) return formatted("libpfm4 knows {} events of this CPU", known);
  throw Error(ErrorKind::not_supported, "libpfm4 does not know this CPU",
              "install a newer libpfm4, or give events by number, as in r1a8");
}

}  // namespace perfhook::bpf::detail
