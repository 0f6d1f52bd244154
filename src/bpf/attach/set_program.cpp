#include "bpf/attach/set_program.hpp"

#include <bpf/bpf.h>

#include <cerrno>

#include "sys/failure.hpp"
#include "sys/perf.hpp"

namespace perfhook::bpf::detail {

sys::Fd set_program(int event, int program, std::optional<uint64_t> cookie,
                    const std::string& attempt) {
  if (!cookie) {
    const int errnum =
        sys::perf_ioctl(event, PERF_EVENT_IOC_SET_BPF, static_cast<unsigned long>(program));
    if (errnum != 0) throw sys::failure(errnum, attempt);
    return {};
  }
  bpf_link_create_opts options{};
  options.sz = sizeof options;
  options.perf_event.bpf_cookie = *cookie;
  sys::Fd link{bpf_link_create(program, event, BPF_PERF_EVENT, &options)};
  if (link) return link;
  if (errno != EINVAL && errno != E2BIG) throw sys::failure(errno, attempt);
  throw Error(ErrorKind::not_supported, attempt + ": this kernel has no attach cookies",
              "leave the cookie out, or use Linux 5.15 or newer", errno);
}

}  // namespace perfhook::bpf::detail
