#include <perfhook/event.hpp>
#include <perfhook/tracepoint_format.hpp>

#include <array>

#include "base/text.hpp"
#include "event/encode.hpp"

namespace perfhook::events {
namespace {

Event with_name(detail::EventSpec spec, const std::string& name) {
  spec.name = spec.stem = name;
  return spec.to_event();
}

Event on_this_machine(const detail::GenericEvent& event, const std::string& name) {
  return with_name(detail::encode_generic(event, detail::PmuTree{}), name);
}

Event generic_by_name(const std::string& name) {
  return on_this_machine(detail::find_generic(name).value(), name);
}

}  // namespace

Event cycles() { return generic_by_name("cycles"); }
Event instructions() { return generic_by_name("instructions"); }
Event cache_references() { return generic_by_name("cache-references"); }
Event cache_misses() { return generic_by_name("cache-misses"); }
Event branches() { return generic_by_name("branches"); }
Event branch_misses() { return generic_by_name("branch-misses"); }
Event bus_cycles() { return generic_by_name("bus-cycles"); }
Event stalled_cycles_frontend() { return generic_by_name("stalled-cycles-frontend"); }
Event stalled_cycles_backend() { return generic_by_name("stalled-cycles-backend"); }
Event ref_cycles() { return generic_by_name("ref-cycles"); }

Event cpu_clock() { return generic_by_name("cpu-clock"); }
Event task_clock() { return generic_by_name("task-clock"); }
Event page_faults() { return generic_by_name("page-faults"); }
Event minor_faults() { return generic_by_name("minor-faults"); }
Event major_faults() { return generic_by_name("major-faults"); }
Event context_switches() { return generic_by_name("context-switches"); }
Event cpu_migrations() { return generic_by_name("cpu-migrations"); }
Event alignment_faults() { return generic_by_name("alignment-faults"); }
Event emulation_faults() { return generic_by_name("emulation-faults"); }
Event cgroup_switches() { return generic_by_name("cgroup-switches"); }
Event dummy() { return generic_by_name("dummy"); }
Event bpf_output() { return generic_by_name("bpf-output"); }

Event cache(Cache which, CacheOperation operation, CacheResult result) {
  const detail::GenericEvent event = detail::cache_event(which, operation, result);
  return on_this_machine(event, event.name);
}

Event raw(uint64_t config) { return generic_by_name("r" + detail::hex(config).substr(2)); }

Event breakpoint(uint64_t address, Access access, std::optional<uint64_t> length) {
  constexpr std::array<std::string_view, 4> access_letters{"r", "w", "rw", "x"};
  return with_name(
      detail::encode_breakpoint(address, access, length),
      formatted("mem:{}{}:{}", detail::hex(address), length ? formatted("/{}", *length) : "",
                access_letters.at(static_cast<size_t>(access))));
}

Event tracepoint(std::string_view category, std::string_view name) {
  return with_name(detail::encode_tracepoint(TracepointFormat::find(category, name).id()),
                   formatted("{}:{}", category, name));
}

}  // namespace perfhook::events
