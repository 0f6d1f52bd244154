#include "run/run_collector.hpp"

#include <algorithm>

#include "run/assignment.hpp"

namespace perfhook::cli {
namespace {

bpf::Object load_configured(const CommandLine& line, bpf::ObjectSpec& spec, const HookPlan& hooks) {
  for (const auto& [name, text] : unique_assignments(line, "set")) spec.set_from_text(name, text);
  resize_maps(line, spec);
  try {
    return spec.keep_only(hooks.handlers()).load();
  } catch (const bpf::VerifierError& refusal) {
    if (line.has("verifier-log")) {
      throw Error(refusal.kind(), refusal.what() + ("\n\n" + refusal.log()), refusal.hint());
    }
    throw Error(refusal.kind(), refusal.what(),
                refusal.hint() + " (--verifier-log prints the log)");
  }
}

}  // namespace

RunCollector::RunCollector(const CommandLine& line, const Target& target)
    : spec_(bpf::ObjectSpec::open(line.all("OBJECT").front())),
      hooks_(line, spec_),
      object_(load_configured(line, spec_, hooks_)),
      readers_(line, object_, hooks_),
      attachments_(hooks_.attach(object_, target)),
      is_delta_(line.has("delta")) {}

std::string RunCollector::subject() const { return counted(hooks_.handlers().size(), "handler"); }

void RunCollector::refresh() {
  readers_.refresh();
  for (bpf::Attachment& attachment : attachments_) attachment.refresh();
}

void RunCollector::stop() {
  for (bpf::Attachment& attachment : attachments_) attachment.disable();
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
  const auto add_new = [&](const std::vector<std::string>& more) {
    for (const std::string& note : more) {
      if (std::find(notes.begin(), notes.end(), note) == notes.end()) notes.push_back(note);
    }
  };
  for (const bpf::Attachment& attachment : attachments_) add_new(attachment.notes());
  add_new(readers_.notes());
  return notes;
}

}  // namespace perfhook::cli
