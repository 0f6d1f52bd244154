#include "run/run_collector.hpp"

#include <algorithm>

#include "base/notes.hpp"
#include "base/text.hpp"
#include "hook_options.hpp"
#include "run/assignment.hpp"

namespace perfhook::cli {
namespace {

// The library's hints name no options.
std::string option_that_helps(const Error::Subject& subject,
                              const std::vector<std::string>& handlers,
                              const std::vector<bpf::MapInfo>& maps) {
  using Kind = Error::Subject::Kind;
  if (subject.kind == Kind::handler && handlers.size() > 1 &&
      std::find(handlers.begin(), handlers.end(), subject.name) != handlers.end()) {
    return formatted(" (--skip {} leaves it out)", subject.name);
  }
  for (const bpf::MapInfo& map : maps) {
    if (subject.kind == Kind::map && map.name == subject.name && map.capacity == 0)
      return formatted(" (--map-size {}=N)", map.name);
  }
  return {};
}

std::vector<std::string> map_names(const bpf::Object& object) {
  std::vector<std::string> names;
  for (const bpf::MapInfo& map : object.maps()) names.push_back(map.name);
  for (const bpf::AggregateInfo& aggregate : object.aggregates()) names.push_back(aggregate.name);
  return names;
}

// The library's note on a counter without an event names the C++ call that gives it one.
std::vector<std::string> with_options(std::vector<std::string> notes,
                                      const std::vector<std::string>& maps) {
  for (const std::string& map : maps) {
    std::replace(notes.begin(), notes.end(), detail::note_on_missing_counter(map),
                 formatted("counter {} has no event; give it one with --attach "
                           "'HANDLER={{EVENT/freq=HZ/,{}=EVENT}}'",
                           quote(map), map));
  }
  return notes;
}

bpf::Object load_configured(const CommandLine& line, bpf::ObjectSpec& spec, const HookPlan& hooks,
                            const Target& target) {
  for (const auto& [name, text] : unique_assignments(line, "set")) spec.set_from_text(name, text);
  resize_maps(line, spec);
  const std::vector<bpf::MapInfo> maps = spec.maps();
  try {
    return spec.prepare_for(target).load();
  } catch (Error& error) {
    error.set_hint(error.hint() + option_that_helps(error.subject(), hooks.handlers(), maps));
    if (const auto* refusal = dynamic_cast<const bpf::VerifierError*>(&error)) {
      if (line.has("verifier-log")) {
        error.add_detail("\n\n" + refusal->log());
      } else {
        error.set_hint(error.hint() + "; --verifier-log prints the whole log");
      }
    }
    throw;
  }
}

}  // namespace

RunCollector::RunCollector(const CommandLine& line, const Target& target)
    : spec_(bpf::ObjectSpec::open(line.all("OBJECT").front())),
      hooks_(line, spec_),
      object_(load_configured(line, spec_, hooks_, target)),
      maps_(map_names(object_)),
      readers_(line, object_, hooks_),
      handlers_(object_, readers_.aggregates()),
      is_delta_(line.has("delta")) {
  // stop() takes members before their leader: a group whose leader stops first is reopened for the
  // rest.
  for (bpf::Attachment& attachment : hooks_.attach(object_, target)) {
    handlers_.add(std::move(attachment));
  }
  follow(handlers_);
}

std::string RunCollector::subject() const {
  return counted(hooks_.handlers().size(), "handler") + in_files(handlers_.files());
}

void RunCollector::refresh() {
  readers_.refresh();
  handlers_.refresh();
}

Loss RunCollector::loss() { return handlers_.loss() += readers_.loss(); }

std::vector<std::string> RunCollector::notes() {
  return gather_notes(hooks_.notes(), with_options(handlers_.notes(), maps_), readers_.notes());
}

}  // namespace perfhook::cli
