#include "run/hook_plan.hpp"

#include <perfhook/error.hpp>

#include "report/text.hpp"
#include "run/assignment.hpp"

namespace perfhook::cli {
namespace {

std::string sample_attach_option(const bpf::HandlerInfo& handler) {
  return "--attach " + handler.name + "=cpu-clock/freq=99/";
}

Error nothing_to_attach(const std::vector<bpf::HandlerInfo>& handlers) {
  if (handlers.empty()) {
    return {ErrorKind::invalid_argument, "nothing to attach: the object has no handlers",
            "a handler is a function marked with SEC(), such as SEC(\"perf_event\")"};
  }
  std::vector<std::string> listed;
  listed.reserve(handlers.size());
  for (const auto& handler : handlers)
    listed.push_back(handler.name + " (" + handler.section + ")");
  return {ErrorKind::invalid_argument,
          "nothing to attach: no hook is in use for any of " + join(listed),
          "name one, as in " + sample_attach_option(handlers.front())};
}

}  // namespace

HookPlan::HookPlan(const CommandLine& line, const bpf::ObjectSpec& object) {
  const std::vector<bpf::HandlerInfo> handlers = object.handlers();
  for (const Assignment& request : assignments(line, "attach")) {
    add(find_handler(handlers, request.name), request.value, object);
  }
  std::vector<std::string> unplaced;
  for (const bpf::HandlerInfo& handler : handlers) {
    if (!used_.contains(handler.name)) unplaced.push_back(handler.name);
  }
  if (used_.empty()) throw nothing_to_attach(handlers);
  if (!unplaced.empty()) {
    notes_.push_back("left out, as neither its section nor --attach names a hook: " +
                     join(unplaced));
  }
}

void HookPlan::add(const bpf::HandlerInfo& handler, const std::string& hook,
                   const bpf::ObjectSpec& object) {
  const EventHook& added = events_.emplace_back(handler.name, hook, object);
  for (const EventHook::Use& use : added.handlers()) used_.insert(use.name);
  for (const EventHook::Use& use : added.counters()) filled_.insert(use.name);
}

std::vector<bpf::Attachment> HookPlan::attach(const bpf::Object& object,
                                              const Target& target) const {
  std::vector<bpf::Attachment> attached;
  for (const EventHook& hook : events_) {
    for (bpf::Attachment& one : hook.attach(object, target)) attached.push_back(std::move(one));
  }
  return attached;
}

}  // namespace perfhook::cli
