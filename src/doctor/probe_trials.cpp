#include <linux/bpf.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "base/text.hpp"
#include "bpf/probe/probe_event.hpp"
#include "doctor/trials.hpp"
#include "sys/bpf_link.hpp"

namespace perfhook::bpf::detail {
namespace {

// Every kernel has it, and a machine that keeps running never calls it.
constexpr const char* idle_kernel_function = "orderly_poweroff";

/// A file to put a uprobe on, which no process maps.
class UnmappedFile {
 public:
  UnmappedFile() : fd_(::memfd_create("perfhook_trial", MFD_CLOEXEC)) {
    if (!fd_ || ::ftruncate(fd_.get(), static_cast<off_t>(sys::page_size())) != 0) {
      throw Error(ErrorKind::failed, "cannot make a file in memory to try a uprobe on",
                  "allow memfd_create, and leave this process a few descriptors", errno);
    }
  }

  [[nodiscard]] std::string path() const { return formatted("/proc/self/fd/{}", fd_.get()); }

 private:
  sys::Fd fd_;
};

}  // namespace

void expect_kprobes() { kprobe_event_type(); }

void expect_uprobes() { uprobe_event_type(); }

std::string try_kprobes() {
  if (!open_kprobe_event(kprobe_event_type(), idle_kernel_function, 0, false)) {
    const int errnum = errno;
    throw probe_failure(errnum, "a kprobe");
  }
  return "kernel functions can be probed";
}

std::string try_uprobes() {
  const UnmappedFile file;
  if (!open_uprobe_event(uprobe_event_type(), file.path(), 0, 0, false, 0)) {
    const int errnum = errno;
    throw probe_failure(errnum, "a uprobe", true);
  }
  return "functions and USDT probes of programs can be probed";
}

std::string try_kprobe_multi() {
  const sys::Fd program = load_idle_program(BPF_PROG_TYPE_KPROBE, sys::kprobe_multi_attach_type);
  if (program && sys::link_kprobes(program.get(), {}, std::array{idle_kernel_function},
                                   std::array<uint64_t, 1>{}, false)) {
    return "one link holds many kprobes";
  }
  throw bpf_feature_missing(errno, "links with many kprobes",
                            "use Linux 5.18 or newer with CONFIG_FPROBE; without them a pattern is "
                            "only slower to attach");
}

std::string try_uprobe_multi() {
  const UnmappedFile file;
  const std::array<uint64_t, 1> zero{};
  const sys::Fd program = load_idle_program(BPF_PROG_TYPE_KPROBE, sys::uprobe_multi_attach_type);
  if (program && sys::link_uprobes(program.get(), file.path(), zero, zero, zero, false)) {
    return "one link holds many uprobes";
  }
  throw bpf_feature_missing(
      errno, "links with many uprobes",
      "use Linux 6.6 or newer; without them a pattern is only slower to attach");
}

}  // namespace perfhook::bpf::detail
