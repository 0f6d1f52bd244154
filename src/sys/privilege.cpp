#include "sys/privilege.hpp"

#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>

#include "base/text.hpp"
#include "sys/file.hpp"

namespace perfhook::sys {
namespace {

uint64_t effective_capabilities() {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, 2> halves{};
  ::syscall(SYS_capget, &header, halves.data());
  return uint64_t{halves[1].effective} << 32 | halves[0].effective;
}

bool is_in_user_namespace() {
  constexpr ino_t initial_namespace = 0xEFFFFFFD;  // PROC_USER_INIT_INO
  struct stat status {};
  return ::stat("/proc/self/ns/user", &status) == 0 && status.st_ino != initial_namespace;
}

// The file reads "none [integrity] confidentiality".
std::string lockdown_level() {
  const std::string levels = read_file("/sys/kernel/security/lockdown").value_or("");
  for (const char* level : {"none", "integrity", "confidentiality"}) {
    if (levels.find(formatted("[{}]", level)) != std::string::npos) return level;
  }
  return {};
}

}  // namespace

Privilege Privilege::current() {
  Privilege held;
  held.paranoid = read_number("/proc/sys/kernel/perf_event_paranoid");
  held.in_user_namespace = is_in_user_namespace();
  const uint64_t capabilities = held.in_user_namespace ? 0 : effective_capabilities();
  const auto has = [&](int capability) { return (capabilities >> capability & 1) != 0; };
  held.sys_admin = has(CAP_SYS_ADMIN);
  held.perfmon = held.sys_admin || has(CAP_PERFMON);
  held.bpf = held.sys_admin || has(CAP_BPF);
  held.ipc_lock = has(CAP_IPC_LOCK);
  held.seccomp = ::prctl(PR_GET_SECCOMP) > 0;
  held.lockdown = lockdown_level();
  return held;
}

std::string Privilege::describe() const {
  std::vector<std::string> facts;
  if (paranoid) facts.push_back(formatted("perf_event_paranoid {}", *paranoid));
  if (sys_admin) {
    facts.emplace_back("CAP_SYS_ADMIN");
  } else {
    facts.emplace_back(perfmon ? "CAP_PERFMON" : "no CAP_PERFMON");
    facts.emplace_back(bpf ? "CAP_BPF" : "no CAP_BPF");
  }
  if (in_user_namespace) facts.emplace_back("a user namespace");
  if (seccomp) facts.emplace_back("a seccomp filter");
  if (is_locked_down()) facts.push_back("lockdown at " + lockdown);
  return detail::join(facts);
}

std::string Privilege::how_to_gain(const std::string& capabilities) const {
  if (in_user_namespace) {
    return "run outside this user namespace: the kernel ignores capabilities held inside one";
  }
  return formatted("run as root, or grant the program its capabilities: setcap {}=ep FILE",
                   capabilities);
}

std::string Privilege::blame_policy() const {
  if (seccomp) {
    return "allow perf_event_open and bpf in the seccomp profile of this container or service";
  }
  if (lockdown == "confidentiality") return "boot with lockdown=integrity, or without lockdown";
  return formatted(
      "a security module such as SELinux or AppArmor may forbid it: see the audit log{}",
      lockdown.empty() ? "; so may kernel lockdown: mount securityfs on /sys/kernel/security and "
                         "read the file 'lockdown' there"
                       : "");
}

}  // namespace perfhook::sys
