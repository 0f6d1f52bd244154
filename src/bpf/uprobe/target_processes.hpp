#pragma once

#include <perfhook/target.hpp>

#include <memory>
#include <vector>

#include "bpf/gate/scope.hpp"
#include "sys/fd.hpp"

namespace perfhook::bpf::detail {

/// Lists the processes that a target has at the moment, by their ids in /proc.
class TargetProcesses {
 public:
  explicit TargetProcesses(const Target& target);

  /// Without its CPUs, and with the calling thread by its id.
  [[nodiscard]] const Target& tasks() const noexcept { return tasks_; }
  [[nodiscard]] const std::shared_ptr<const Scope>& scope() const noexcept { return scope_; }
  /// False if /proc belongs to another pid namespace. The list is then empty.
  [[nodiscard]] bool are_visible() const noexcept { return are_visible_; }
  /// Whether the list has the descendants of a process that are orphaned from now on.
  [[nodiscard]] bool keeps_orphans() const noexcept { return keeps_orphans_; }
  [[nodiscard]] std::vector<int> list() const;

 private:
  Target tasks_;
  std::shared_ptr<const Scope> scope_;
  sys::Fd cgroup_;
  bool are_visible_;
  bool keeps_orphans_;
};

}  // namespace perfhook::bpf::detail
