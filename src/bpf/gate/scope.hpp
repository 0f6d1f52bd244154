#pragma once

#include <perfhook/loss.hpp>
#include <perfhook/target.hpp>

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "sys/fd.hpp"
#include "sys/owner.hpp"
#include "sys/unshared_fd.hpp"

struct bpf_object;
struct perfhook_scope_state;

namespace perfhook::bpf::detail {

/// A Target as maps that BPF programs can test, kept up to date while this object lives. Gates use
/// it, and so can a built-in program that includes scope.bpf.h:
///
///     auto scope = Scope::of(target);
///     scope->share_with(ObjectAccess::opened(spec));
///     Object object = spec.load();
class Scope {
 public:
  /// Attachments to one live process share a scope, and so agree on which tasks are in it. Throws
  /// if the task, cgroup or CPU does not exist.
  static std::shared_ptr<const Scope> of(const Target& target);

  /// The PERFHOOK_CHECK_* bits; 0 for the whole system.
  [[nodiscard]] uint32_t checks() const noexcept { return checks_; }
  /// Makes the maps of scope.bpf.h in `opened` this scope's.
  void share_with(bpf_object* opened) const;

  /// Whether it was made in this process for that target, and for the same calling thread if the
  /// target is the caller.
  [[nodiscard]] bool was_made_for(const Target& target) const;

  /// For a process: whether the one with this id in the initial pid namespace is of its tree.
  [[nodiscard]] bool holds(int pid) const;

  /// If the kernel ever skipped the tracker, these say that tasks may be missing.
  [[nodiscard]] Loss loss() const;
  [[nodiscard]] std::vector<std::string> notes() const;

 private:
  explicit Scope(Target target);

  void track_tasks();
  [[nodiscard]] perfhook_scope_state read_state() const;
  [[nodiscard]] bool stands_for(const Target& target) const;
  [[nodiscard]] uint64_t missed_forks() const;

  Target target_;
  uint32_t checks_ = 0;
  sys::Fd state_;
  sys::Fd marks_;
  sys::Fd cgroup_;
  sys::Fd fork_program_;
  std::vector<sys::UnsharedFd> hooks_;
  sys::Fd process_;
  sys::Owner owner_;
};

}  // namespace perfhook::bpf::detail
