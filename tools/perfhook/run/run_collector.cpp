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
    return " (--skip " + subject.name + " leaves it out)";
  }
  for (const bpf::MapInfo& map : maps) {
    if (subject.kind == Kind::map && map.name == subject.name && map.capacity == 0)
      return " (--map-size " + map.name + "=N)";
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
                 "counter " + quote(map) +
                     " has no event; give it one with --attach 'HANDLER={EVENT/freq=HZ/," + map +
                     "=EVENT}'");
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
      attachments_(hooks_.attach(object_, target)),
      is_delta_(line.has("delta")) {
  // That guards probed files from the start.
  for (bpf::Attachment& attachment : attachments_) attachment.refresh();
}

std::string RunCollector::subject() const {
  std::set<std::string> files;
  for (const bpf::Attachment& attachment : attachments_) {
    for (std::string& file : attachment.files()) files.insert(std::move(file));
  }
  return counted(hooks_.handlers().size(), "handler") + in_files({files.begin(), files.end()});
}

void RunCollector::refresh() {
  readers_.refresh();
  for (bpf::Attachment& attachment : attachments_) attachment.refresh();
}

void RunCollector::stop() {
  // Members before their leader: a group whose leader stops first is reopened for the rest.
  std::for_each(attachments_.rbegin(), attachments_.rend(),
                [](bpf::Attachment& attachment) { attachment.disable(); });
  is_running_ = false;
}

Loss RunCollector::loss() {
  Loss loss = object_.loss();
  for (bpf::Attachment& attachment : attachments_) loss += attachment.hook_loss();
  loss += readers_.loss();
  return loss;
}

std::vector<std::string> RunCollector::notes() {
  std::vector<std::string> notes = hooks_.notes();
  for (const bpf::Attachment& attachment : attachments_)
    merge_notes(notes, with_options(attachment.notes(), maps_));
  return gather_notes(notes, readers_.notes());
}

}  // namespace perfhook::cli
