#include <perfhook/bpf/tracepoint.hpp>
#include <perfhook/tracepoint_format.hpp>

#include <cerrno>

#include "base/text.hpp"
#include "bpf/gate/blind_spots.hpp"
#include "bpf/probe/probe_attachment.hpp"
#include "bpf/probe/probe_event.hpp"
#include "sys/bpf_link.hpp"
#include "sys/file.hpp"
#include "sys/perf.hpp"
#include "sys/tracefs.hpp"

namespace perfhook::bpf {
namespace {

using detail::ProbeAttachment;
using perfhook::detail::quote;

// The kernel has checked only the gate against the record's size. Offered a second program, an
// event makes that check before it finds that it is taken (perf_event_set_bpf_prog).
void check_handler_fits_record(const sys::Fd& event, const detail::Handler& handler,
                               const std::string& hook) {
  if (sys::perf_ioctl(event.get(), PERF_EVENT_IOC_SET_BPF, handler.fd) != EACCES) return;
  throw Error(ErrorKind::invalid_argument,
              formatted("handler {} reads past the record of {}", quote(handler.info.name), hook),
              "compare its context with the tracepoint's fields on this kernel");
}

std::string suggest_raw_tracepoint(const std::string& name) {
  if (name.starts_with("sys_enter_") || name.starts_with("sys_exit_")) {
    return "all system calls share the raw tracepoints 'sys_enter' and 'sys_exit'";
  }
  const char* const otherwise = "give a tracepoint's name without its category";
  std::vector<std::string> known;
  try {
    const sys::Tracefs tracefs;
    for (const std::string& category : tracefs.categories()) {
      if (category == "syscalls" || category == "ftrace") continue;
      for (std::string& other : tracefs.tracepoints(category)) known.push_back(std::move(other));
    }
  } catch (const Error&) {
    return otherwise;
  }
  return suggest(name, known, otherwise);
}

}  // namespace

std::unique_ptr<ProbeAttachment> detail::probe_tracepoint(const Object& object,
                                                          const std::string& category,
                                                          const std::string& name,
                                                          const AttachRequest& request) {
  const std::string hook = "tracepoint " + quote(category + ':' + name);
  const auto handler = find_handler(object, request.handler, HandlerKind::tracepoint, hook);
  const uint64_t id = TracepointFormat::find(category, name).id();
  if (category == "ftrace") {
    throw Error(ErrorKind::invalid_argument,
                hook + " is one of ftrace's own records, which run no handler",
                "use a kprobe for a kernel function, or another category's tracepoint");
  }

  auto probes = std::make_unique<ProbeAttachment>(
      object, handler, target_on_tracepoint(name, request.target()), Skips::on_tracepoint);
  probes->sites.add(category + ':' + name);
  probes->add({[id, hook, handler, cookie = request.cookie](int program) {
    const sys::Fd event = open_tracepoint_event(id);
    if (!event) throw probe_failure(errno, hook);
    sys::Fd link = attach_to_event(program, event, cookie, hook);
    check_handler_fits_record(event, handler, hook);
    return one_link(std::move(link));
  }});
  return probes;
}

Attachment Tracepoint::attach(const Object& object) const {
  auto probes = detail::probe_tracepoint(object, category_, name_, request());
  probes->remarks.push_back(detail::remark_on_tracepoint(name_, request().target()));
  return ProbeAttachment::start(std::move(probes));
}

Attachment RawTracepoint::attach(const Object& object) const {
  const std::string hook = "raw tracepoint " + quote(name_);
  if (!sys::is_file_name(name_)) {
    throw Error(ErrorKind::invalid_argument, quote(name_) + " is not a tracepoint's name",
                "give a name without its category, as in 'sched_switch'");
  }
  const auto handler =
      detail::find_handler(object, request().handler, HandlerKind::raw_tracepoint, hook);

  auto probes = std::make_unique<ProbeAttachment>(
      object, handler, detail::target_on_tracepoint(name_, request().target()),
      detail::Skips::counted);
  probes->sites.add(name_);
  probes->add({[name = name_, hook, cookie = request().cookie.value_or(0)](int program) {
    sys::Fd link = sys::link_raw_tracepoint(program, name.c_str(), cookie);
    if (link) return detail::one_link(std::move(link));
    const int errnum = errno;
    if (errnum == ENOENT) {
      throw Error(ErrorKind::not_found, "unknown " + hook, suggest_raw_tracepoint(name));
    }
    if (cookie != 0 && (errnum == EINVAL || errnum == E2BIG)) {
      throw detail::cookies_unsupported(hook, "6.10");
    }
    throw detail::probe_failure(errnum, hook);
  }});
  probes->remarks.push_back(detail::remark_on_tracepoint(name_, request().target()));
  return ProbeAttachment::start(std::move(probes));
}

}  // namespace perfhook::bpf
