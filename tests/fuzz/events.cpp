#include "event/event_spec.hpp"
#include "event/parse.hpp"
#include "fuzz/parser.hpp"

namespace perfhook::fuzz {
namespace {

bool read_events(std::string_view input) {
  const detail::PmuTree pmus{use_fixture_machine()};
  const auto groups = detail::parse_event_groups(input, pmus);
  require(!groups.empty(), "a list has a group");
  for (const std::vector<Event>& group : groups) {
    require(!group.empty(), "a group has an event");
    if (input.find("name") != std::string_view::npos) continue;
    for (const Event& event : group) {
      const Event again = surely("an event's name parses", [&] {
        return detail::parse_event_groups(event.name(), pmus).at(0).at(0);
      });
      require(detail::EventSpec::of(again).encodings == detail::EventSpec::of(event).encodings &&
                  again.counts_user() == event.counts_user() &&
                  again.counts_kernel() == event.counts_kernel(),
              "an event's name means that event");
    }
  }
  return true;
}

const Listed event_lists{{"events", read_events, [] {
                            return Seeds{"cycles:u,instructions:kpp",
                                         "{cs,faults:u}:D,r1a8",
                                         "LLC-load-misses",
                                         "cpu-clock/freq=99/",
                                         "cycles/period=1000000,name='work'/u",
                                         "mem:0x1000/8:rw",
                                         "cpu/event=0x3c,umask=1,inv/k",
                                         "cpu/mem-loads,ldlat=30/P",
                                         "cpu/config=5,config1=6/",
                                         "imc/reads/",
                                         "sched:sched_switch",
                                         "tracepoint:sched:*"};
                          }}};

}  // namespace
}  // namespace perfhook::fuzz
