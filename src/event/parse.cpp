#include <perfhook/suggest.hpp>

#include "base/text.hpp"
#include "event/encode.hpp"
#include "event/modifiers.hpp"
#include "event/syntax.hpp"

namespace perfhook {

std::vector<std::vector<Event>> Event::parse_groups(std::string_view whole) {
  using namespace detail;
  const EventText text{whole};
  std::vector<std::vector<Event>> groups;
  for (const GroupSyntax& group : read_event_list(whole)) {
    groups.emplace_back();
    for (const EventSyntax& event : group.events) {
      const std::string_view name = event.head.substr(0, event.head.find(':'));
      const auto generic = find_generic(name);
      if (!generic) {
        std::vector<std::string> known;
        for (const GenericEvent& other : generic_events()) known.push_back(other.name);
        throw text.error(name, "unknown event " + quote(name),
                         suggest(name, known, "try 'cpu-clock'"), ErrorKind::not_found);
      }
      EventSpec spec = encode_generic(*generic, PmuTree{});
      spec.stem = concat(name, event.slashes);
      for (const TermSyntax& term : event.terms.value_or(std::vector<TermSyntax>{})) {
        if (!term.value || spec.rate || (term.key != "period" && term.key != "freq")) {
          throw text.error(term.key, "unexpected term", "give one of period=N and freq=N");
        }
        const uint64_t value = text.number(*term.value);
        spec.rate = term.key == "freq" ? Rate::frequency(value) : Rate::period(value);
      }
      if (name != event.head) add_modifiers(spec, event.head.substr(name.size() + 1), text);
      add_modifiers(spec, event.modifiers, text);
      add_modifiers(spec, group.modifiers, text);
      groups.back().push_back(spec.to_event());
    }
  }
  return groups;
}

Event Event::parse(std::string_view text) {
  const auto groups = parse_groups(text);
  if (groups.size() == 1 && groups[0].size() == 1) return groups[0][0];
  throw Error(ErrorKind::invalid_argument, detail::quote(text) + " is several events",
              "give one event here");
}

}  // namespace perfhook
