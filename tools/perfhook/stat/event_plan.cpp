#include "stat/event_plan.hpp"

#include <perfhook/error.hpp>

#include <algorithm>

#include "base/text.hpp"
#include "report/text.hpp"
#include "user_mode.hpp"

namespace perfhook::cli {
namespace {

bool is_refusal(const Error& error) {
  return error.kind() == ErrorKind::not_supported || error.kind() == ErrorKind::not_permitted;
}

const char* verdict_on(const Error& error) {
  return error.kind() == ErrorKind::not_permitted ? "not permitted" : "not supported";
}

bool is_the_same_in_user_mode(const Event& event) {
  return event.is_clock() || event.kind() == EventKind::tracepoint;
}

// The kernel takes each of these settings, though the count is not what it suggests.
void note_misleading_settings(const Event& event, std::vector<std::string>& notes) {
  const std::string name = quote(event.name());
  if (event.rate()) notes.push_back(name + " is counted in full: its rate matters only to samples");
  if (event.is_clock() && !(event.counts_user() && event.counts_kernel())) {
    notes.push_back(name + " counts user and kernel time: a clock cannot tell them apart");
  }
  if (event.kind() == EventKind::software && !event.counts_kernel() &&
      happens_only_in_the_kernel(event)) {
    notes.push_back(name + " is always 0: it happens in kernel mode, which is left out");
  }
}

class EventPlanner {
 public:
  explicit EventPlanner(const CounterOptions& options) : options_(&options) {}

  void add_group(const std::vector<Event>& asked) {
    const size_t first = plan_.events.size();
    for (const Event& event : asked) plan_.events.push_back({event});
    std::vector<Member> members;
    for (size_t i = 0; i < asked.size(); ++i) members.push_back({first + i, asked[i]});
    if (!open(members)) return;

    // The group's error speaks of one event. Trying each by itself finds all that are in the way.
    std::erase_if(members, [this](Member& member) { return !opens_alone(member); });
    if (members.empty()) return;
    if (const std::optional<Error> error = open(members)) {
      for (const Member& member : members) plan_.events[member.row].refusal = verdict_on(*error);
      const std::string group =
          formatted("the group of {} led by {}", counted(members.size(), "event"),
                    quote(members.front().opened.name()));
      refusals_.push_back(
          {{error->kind(), formatted("{} is left out: {}", group, error->what()), error->hint()}});
    }
  }

  EventPlan finish() && {
    if (plan_.groups.empty()) throw Error(most_telling_refusal());
    for (const Refusal& refusal : refusals_) {
      const std::string others =
          refusal.others.empty() ? "" : ", and likewise " + join(refusal.others);
      plan_.notes.push_back(refusal.error.what() + others + "; " + refusal.error.hint());
    }
    if (!narrowed_.empty()) {
      plan_.notes.push_back(
          formatted("counting {} in user mode only, which leaves out the kernel's work for the "
                    "target; for that, run as root or set the sysctl kernel.perf_event_paranoid=1",
                    join(narrowed_)));
    }
    return std::move(plan_);
  }

 private:
  struct Member {
    size_t row;
    Event opened;
  };

  struct Refusal {
    Error error;
    std::string first;
    std::vector<std::string> others;
  };

  std::optional<Error> open(const std::vector<Member>& members) {
    std::vector<Event> events;
    events.reserve(members.size());
    for (const Member& member : members) events.push_back(member.opened);
    try {
      plan_.groups.emplace_back(std::move(events), *options_);
    } catch (const Error& error) {
      if (!is_refusal(error)) throw;
      return error;
    }
    for (const auto& [row, opened] : members) {
      PlannedEvent& planned = plan_.events[row];
      planned.position = positions_++;
      note_misleading_settings(planned.event, plan_.notes);
      if (opened.counts_kernel() == planned.event.counts_kernel()) continue;
      if (is_the_same_in_user_mode(opened)) continue;
      narrowed_.push_back(quote(planned.event.name()));
      planned.event = opened;
    }
    return std::nullopt;
  }

  bool opens_alone(Member& member) {
    try {
      std::vector<Event> alone{member.opened};
      open_as_permitted(alone, [&](const auto& events) {
        return Counter{events.front(), *options_};
      });
      member.opened = alone.front();
      return true;
    } catch (const Error& error) {
      if (!is_refusal(error)) throw;
      refuse(member.row, error);
      return false;
    }
  }

  // Events with one cause share one note.
  void refuse(size_t row, const Error& error) {
    PlannedEvent& planned = plan_.events[row];
    planned.refusal = verdict_on(error);
    const std::string name = quote(planned.event.name());
    const auto same = std::find_if(refusals_.begin(), refusals_.end(), [&](const Refusal& known) {
      return known.error.code() == error.code() && known.error.hint() == error.hint();
    });
    if (same == refusals_.end()) {
      refusals_.push_back({error, name});
    } else if (name != same->first &&
               std::find(same->others.begin(), same->others.end(), name) == same->others.end()) {
      same->others.push_back(name);
    }
  }

  // A missing privilege is what the user can mend.
  [[nodiscard]] const Error& most_telling_refusal() const {
    const auto denied = std::find_if(refusals_.begin(), refusals_.end(), [](const Refusal& r) {
      return r.error.kind() == ErrorKind::not_permitted;
    });
    return denied != refusals_.end() ? denied->error : refusals_.at(0).error;
  }

  const CounterOptions* options_;
  EventPlan plan_;
  size_t positions_ = 0;
  std::vector<Refusal> refusals_;
  std::vector<std::string> narrowed_;
};

}  // namespace

std::vector<std::vector<Event>> default_events(const Target& target) {
  const bool is_system = target.kind() == Target::Kind::system;
  // Each ratio's two events share a group, and so their turns on the PMU.
  return {{is_system ? events::cpu_clock() : events::task_clock()},
          {events::context_switches()},
          {events::cpu_migrations()},
          {events::page_faults()},
          {events::cycles(), events::instructions()},
          {events::branches(), events::branch_misses()}};
}

EventPlan open_what_counts(const std::vector<std::vector<Event>>& groups,
                           const CounterOptions& options) {
  EventPlanner planner{options};
  for (const std::vector<Event>& group : groups) planner.add_group(group);
  return std::move(planner).finish();
}

}  // namespace perfhook::cli
