#include "perf/open_slot.hpp"

#include <algorithm>
#include <cerrno>

#include "base/text.hpp"
#include "perf/attr.hpp"
#include "perf/diagnosis.hpp"
#include "sys/failure.hpp"
#include "sys/hotplug.hpp"
#include "sys/perf.hpp"

namespace perfhook::detail {
namespace {

void set_start(perf_event_attr& attr, const GroupRecipe& recipe, bool leads, bool paused) {
  attr.inherit = recipe.inherit;
  // A member that is not disabled still waits for its leader.
  attr.disabled = leads || paused;
  attr.enable_on_exec = leads && recipe.enable_on_exec;
}

bool slot_has_vanished(const Slot& slot, bool is_member, int errnum) {
  // A member gets ENODEV once its leader's thread has begun to exit.
  if (slot.tid != Slot::any) return errnum == ESRCH || (is_member && errnum == ENODEV);
  return errnum == ENODEV && !CpuSet::online().contains(slot.cpu);
}

// Empty if the slot has vanished.
sys::Fd open_or_explain(const GroupRecipe& recipe, const Slot& slot, const EventSpec& event,
                        perf_event_attr& attr, uint64_t config3, int group_fd) {
  sys::PerfPlace place{slot.tid, slot.cpu, recipe.cgroup_fd, group_fd};
  sys::Fd fd = sys::open_perf_event(attr, place, config3);
  while (!fd && event.modifiers.best_precision && attr.precise_ip > 0) {
    attr.precise_ip = (attr.precise_ip - 1U) & 3U;
    fd = sys::open_perf_event(attr, place, config3);
  }
  const int errnum = errno;
  if (fd || slot_has_vanished(slot, group_fd >= 0, errnum)) return fd;

  OpenFailure failure{event.name, attr, recipe.target, slot.cpu, false, errnum};
  if (errnum == EINVAL && group_fd >= 0) {
    perf_event_attr alone = attr;
    alone.disabled = 1;
    place.group_fd = -1;
    failure.refused_by_group = static_cast<bool>(sys::open_perf_event(alone, place, config3));
  }
  throw explain_open_failure(failure);
}

// A child that inherits all of a thread's events may trade them with it at a context switch
// (context_equiv). A leader that has gone to the child takes no member, and ends with that child.
// One event that is not inherited prevents the trade. If it cannot open, the leader tells why.
sys::Fd keep_events_on(int tid) {
  perf_event_attr attr{};
  attr.type = PERF_TYPE_SOFTWARE;
  attr.config = PERF_COUNT_SW_DUMMY;
  attr.disabled = 1;
  attr.exclude_kernel = 1;
  return sys::open_perf_event(attr, {.tid = tid});
}

void switch_event(const sys::Fd& fd, bool on) {
  if (!fd) return;
  const int errnum = sys::perf_ioctl(fd.get(), on ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE);
  if (errnum != 0)
    throw sys::failure(errnum, formatted("cannot {}able an event", on ? "en" : "dis"));
}

}  // namespace

bool OpenSlot::open_events(const GroupRecipe& recipe) {
  events_.clear();
  for (size_t i = 0; i < recipe.requests.size(); ++i) {
    const EventRequest& request = recipe.requests[i];
    const EventSpec& event = EventSpec::of(request.event);
    const Encoding& encoding = recipe.layout.encoding(i, slot_);
    const int group_fd = i == 0 || recipe.leader_fd >= 0 ? recipe.leader_fd : fd();
    perf_event_attr attr = make_attr(event, encoding, request.rate);
    set_start(attr, recipe, i == 0, request.paused);
    if (request.configure) request.configure(attr);
    sys::Fd fd = open_or_explain(recipe, slot_, event, attr, encoding.config3, group_fd);
    if (!fd) return false;
    events_.push_back({attr, std::move(fd), nullptr});
  }
  return true;
}

std::optional<OpenSlot> OpenSlot::open(const GroupRecipe& recipe, const Slot& slot) {
  OpenSlot opened;
  opened.slot_ = slot;
  if (slot.tid == Slot::any) opened.cpu_incarnation_ = sys::cpu_incarnation(slot.cpu);
  const bool may_fork_midway =
      recipe.inherit && !recipe.enable_on_exec && recipe.requests.size() > 1;
  const sys::Fd anchor = may_fork_midway ? keep_events_on(slot.tid) : sys::Fd{};

  // A child born between two of the opens has half a group, and until it ends every read fails with
  // ECHILD (__perf_read_group_add). Closing the events takes its copies away.
  constexpr int most_attempts = 100;
  for (int attempt = 1; attempt <= most_attempts; ++attempt) {
    if (!opened.open_events(recipe)) return std::nullopt;
    if (!may_fork_midway || !is_inherited_in_part(opened.fd())) break;
  }

  if (recipe.time_each_cpu && slot.tid != Slot::any && slot.cpu != Slot::any &&
      recipe.layout.can_be_multiplexed()) {
    const EventSpec timer{.name = "dummy",
                          .encodings = {{PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY}},
                          .modifiers = {.exclude_kernel = true}};
    perf_event_attr attr = make_attr(timer, timer.encodings.front(), std::nullopt);
    set_start(attr, recipe, true, false);
    opened.cpu_timer_ = open_or_explain(recipe, slot, timer, attr, 0, -1);
  }

  for (size_t i = 0; i < recipe.requests.size(); ++i) {
    const auto& equip = recipe.requests[i].equip;
    if (equip) opened.events_[i].equipment = equip(slot, opened.fd(i));
  }
  opened.readings_.resize(opened.events_.size());
  return opened;
}

OpenSlot::~OpenSlot() {
  if (events_.empty() || !owner_.may_switch()) return;
  const int callers_errno = errno;
  for (const OpenEvent& event : events_) {
    static_cast<void>(sys::perf_ioctl(event.fd.get(), PERF_EVENT_IOC_DISABLE));
  }
  errno = callers_errno;
}

bool OpenSlot::lost_its_cpu() const {
  return slot_.tid == Slot::any && sys::cpu_incarnation(slot_.cpu) != cpu_incarnation_;
}

// The timer runs strictly within the group's time, so that an unhindered group is never scaled.
void OpenSlot::set_enabled(bool enabled) {
  if (!enabled) switch_event(cpu_timer_, false);
  switch_event(events_.front().fd, enabled);
  if (enabled) switch_event(cpu_timer_, true);
}

const std::vector<Reading>& OpenSlot::read() {
  Reading on_cpu;
  if (cpu_timer_) read_events(cpu_timer_.get(), 0, {&on_cpu, 1});

  for (size_t done = 0; done < events_.size();) {
    const size_t count =
        read_events(fd(done), attr(done).read_format, std::span(readings_).subspan(done));
    evicted_ = count == 0;
    if (evicted_) return readings_;
    done += count;
  }

  // A thread's event on one CPU is "enabled" while the thread runs on the others as well. Scaling
  // by that would count work done elsewhere.
  if (slot_.tid != Slot::any && slot_.cpu != Slot::any) {
    ever_enabled_ = ever_enabled_ || readings_.front().enabled > 0;
    for (Reading& reading : readings_) reading.enabled = std::max(reading.running, on_cpu.running);
  }
  return readings_;
}

bool OpenSlot::has_been_enabled() { return read().front().enabled > 0 || ever_enabled_; }

}  // namespace perfhook::detail
