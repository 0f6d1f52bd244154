// Filters, BPF programs and breakpoint moves: what can be done to a counter while it is open.

#include <perfhook/error.hpp>

#include <cerrno>
#include <utility>

#include "base/text.hpp"
#include "perf/counter/counting_set.hpp"
#include "perf/set_program.hpp"
#include "sys/failure.hpp"
#include "sys/perf.hpp"
#include "sys/privilege.hpp"

namespace perfhook::detail {
namespace {

constexpr uint32_t most_tracepoint_programs = 64;  // BPF_TRACE_MAX_PROGS

void require_kind(const Event& event, EventKind kind, const char* attempt) {
  if (event.kind() == kind) return;
  const bool tracepoint = kind == EventKind::tracepoint;
  throw Error(ErrorKind::invalid_argument,
              formatted("cannot {} {}: it is not a {}", attempt, quote(event.name()),
                        tracepoint ? "tracepoint" : "breakpoint"),
              tracepoint ? "use an event such as 'syscalls:sys_enter_write'"
                         : "use an event from events::breakpoint()");
}

void apply_ftrace_filter(int fd, const Event& event, const std::string& filter) {
  const int errnum = sys::perf_ioctl(fd, PERF_EVENT_IOC_SET_FILTER, filter.c_str());
  if (errnum == 0) return;
  const std::string attempt =
      formatted("cannot filter {} by {}", quote(event.name()), quote(filter));
  if (errnum != EINVAL) throw sys::failure(errnum, attempt);
  throw Error(ErrorKind::invalid_argument, attempt + ": the kernel cannot parse that",
              "compare the tracepoint's own fields, as in 'fd == 1 && count > 100'", errnum);
}

void apply_bpf_program(int fd, const Event& event, int program) {
  set_program(fd, program, std::nullopt, "cannot attach a BPF program to " + quote(event.name()));
}

}  // namespace

void CountingSet::equip(size_t index, int fd) const {
  const Controls& controls = controls_[index];
  if (!controls.filter.empty()) apply_ftrace_filter(fd, events_[index], controls.filter);
  if (controls.overflow_program) {
    apply_bpf_program(fd, events_[index], controls.overflow_program.get());
  }
}

void CountingSet::set_filter(size_t index, const std::string& filter) {
  const Event& event = event_at(index);
  require_kind(event, EventKind::tracepoint, "filter");
  if (filter.find('\0') != std::string::npos) {
    throw Error(ErrorKind::invalid_argument,
                formatted("the filter {} holds a zero byte", quote(filter)), "leave it out");
  }
  std::string before = std::exchange(controls_[index].filter, filter);
  try {
    // An event takes a filter only once. Inherited copies use their parent's.
    if (!before.empty()) return reopen();
    for (const int fd : fds(index)) equip(index, fd);
  } catch (...) {
    controls_[index].filter = std::move(before);
    throw;
  }
}

void CountingSet::attach_bpf(size_t index, int program_fd) {
  const Event& event = event_at(index);
  Controls& controls = controls_[index];
  if (controls.overflow_program || controls.program_carrier) {
    throw Error(ErrorKind::invalid_argument, quote(event.name()) + " has a BPF program already",
                "open another counter for another program");
  }
  sys::Fd program = sys::Fd::duplicate(program_fd);
  if (event.kind() == EventKind::tracepoint) {
    EventSet carrier{{{.event = event}}, Target{}};
    apply_bpf_program(carrier.slots().front().fd(), event, program.get());
    controls.program_carrier = sys::Fd::duplicate(carrier.slots().front().fd());
    return;
  }
  if (!overflows(index)) {
    throw Error(ErrorKind::invalid_argument,
                quote(event.name()) + " never overflows, so a BPF program on it would never run",
                "give the event a rate, as in 'cycles/period=1000000/'");
  }
  controls.overflow_program = std::move(program);
  try {
    // A child's copy of an event keeps the program that its parent had at the fork.
    if (is_inherited()) return reopen();
    for (const int fd : fds(index)) equip(index, fd);
  } catch (...) {
    controls.overflow_program = {};
    throw;
  }
}

std::vector<uint32_t> CountingSet::attached_programs(size_t index) const {
  const Event& event = event_at(index);
  require_kind(event, EventKind::tracepoint, "list the BPF programs of");
  // Any descriptor of the tracepoint will do, and the set may have none left.
  const EventSet asker{{{.event = event}}, Target{}};
  // A perf_event_query_bpf: the room, the count, and then the ids.
  std::array<uint32_t, 2 + most_tracepoint_programs> query{most_tracepoint_programs};
  const int errnum = sys::perf_ioctl(asker.slots().front().fd(), PERF_EVENT_IOC_QUERY_BPF, &query);
  if (errnum != 0) {
    throw sys::failure(errnum, "cannot list the BPF programs of " + quote(event.name()),
                       errnum == EPERM ? sys::Privilege::current().how_to_gain("cap_perfmon") : "");
  }
  return {query.begin() + 2, query.begin() + 2 + query[1]};
}

void CountingSet::place_breakpoint(perf_event_attr& attr, const Encoding& place) {
  attr.bp_addr = place.config1;
  attr.bp_len = place.config2;
  attr.bp_type = place.bp_type;
}

bool CountingSet::modify_breakpoint(size_t index, const Encoding& place) {
  bool moved = true;
  for (const OpenSlot& slot : set_.slots()) {
    perf_event_attr attr = slot.attr(index);
    place_breakpoint(attr, place);
    moved = sys::modify_perf_event(slot.fd(index), attr) == 0 && moved;
  }
  // The call leaves a leader as its attr says: disabled.
  if (set_.enabled()) set_.enable();
  return moved;
}

void CountingSet::move_breakpoint(size_t index, const Event& breakpoint) {
  set_.owner().require("counter");
  const Event before = event_at(index);
  require_kind(before, EventKind::breakpoint, "move");
  require_kind(breakpoint, EventKind::breakpoint, "move a breakpoint to");
  if (EventSpec::of(breakpoint).letters != EventSpec::of(before).letters ||
      breakpoint.rate() != before.rate()) {
    throw Error(ErrorKind::invalid_argument,
                formatted("cannot move {} to {}: only the address, length and access can change",
                          quote(before.name()), quote(breakpoint.name())),
                "give both the same modifiers and rate");
  }
  events_[index] = breakpoint;
  // Moving in place needs no spare debug register. It does not reach children on every kernel, and
  // an exec changes the kernel's copy of the attr, which has to match.
  const bool in_place = !is_inherited() && !set_.target().starts_at_exec();
  if (in_place && modify_breakpoint(index, EventSpec::of(breakpoint).encodings.front())) return;
  try {
    reopen();
  } catch (...) {
    events_[index] = before;
    if (in_place) modify_breakpoint(index, EventSpec::of(before).encodings.front());
    throw;
  }
}

}  // namespace perfhook::detail
