#include "bpf/loader/built_in.hpp"

#include <unistd.h>

#include "base/text.hpp"
#include "bpf/loader/kernel_types.hpp"
#include "bpf/loader/load_failure.hpp"
#include "sys/bpf_link.hpp"
#include "sys/failure.hpp"
#include "sys/privilege.hpp"

namespace perfhook::bpf::detail {

Error built_in_failure(int errnum, const std::string& attempt, const std::string& reason) {
  if (sys::is_shortage(errnum)) return sys::failure(errnum, attempt);
  if (auto unread = explain_unread_kernel_types(attempt, reason)) return *unread;
  const sys::Privilege held = sys::Privilege::current();
  if (errnum == EPERM) {
    return {
        ErrorKind::not_permitted, formatted("{} with {}", attempt, held.describe()),
        held.bpf && held.perfmon ? held.blame_policy() : held.how_to_gain("cap_bpf,cap_perfmon"),
        errnum};
  }
  if (::access(kernel_types_path, R_OK) != 0) {
    return {ErrorKind::not_supported, attempt + ": this kernel does not describe its types",
            "mount sysfs, or use a kernel built with CONFIG_DEBUG_INFO_BTF", errnum};
  }
  return {ErrorKind::not_supported,
          attempt + ": " + (reason.empty() ? "the kernel refuses it" : reason),
          "scopes need Linux 5.10 or newer, with the BPF compiler on (net.core.bpf_jit_enable)",
          errnum};
}

sys::UnsharedFd hook_built_in(int program, const char* tracepoint, bool may_be_absent) {
  sys::Fd link = sys::link_raw_tracepoint(program, tracepoint);
  if (link) return link;
  const int error = errno;
  if (error == ENOENT && may_be_absent) return {};
  throw built_in_failure(error, std::string("cannot attach to ") + tracepoint);
}

void reuse_map(bpf_map* declared, int map) {
  if (const int result = bpf_map__reuse_fd(declared, map); result != 0) {
    throw built_in_failure(-result, std::string("cannot share map ") + bpf_map__name(declared));
  }
}

}  // namespace perfhook::bpf::detail
