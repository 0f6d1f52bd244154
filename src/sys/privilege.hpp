#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace perfhook::sys {

/// What decides whether this process may use perf events and BPF.
struct Privilege {
  /// kernel.perf_event_paranoid; empty on a kernel without perf events.
  std::optional<int64_t> paranoid;
  // Each capability is true only if the kernel honours it here: not in a user namespace.
  // CAP_SYS_ADMIN implies CAP_PERFMON and CAP_BPF.
  bool sys_admin = false;
  bool perfmon = false;
  bool bpf = false;
  bool ipc_lock = false;
  bool in_user_namespace = false;
  bool seccomp = false;
  /// "none", "integrity" or "confidentiality"; empty where securityfs does not tell.
  std::string lockdown;

  static Privilege current();

  [[nodiscard]] bool is_locked_down() const { return !lockdown.empty() && lockdown != "none"; }

  /// "perf_event_paranoid 2, no capabilities, a seccomp filter".
  [[nodiscard]] std::string describe() const;

  /// The hint for a call that needs `capabilities`, named as setcap takes them.
  [[nodiscard]] std::string how_to_gain(const std::string& capabilities) const;

  /// The hint for a call that was refused although the caller holds what it needs.
  [[nodiscard]] std::string blame_policy() const;
};

}  // namespace perfhook::sys
