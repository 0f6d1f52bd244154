#pragma once

#include <perfhook/bpf/map.hpp>

#include <map>
#include <optional>
#include <string>

#include "built_in/measure/task_key.h"
#include "sys/fd.hpp"
#include "sys/unshared_fd.hpp"

namespace perfhook::bpf::detail {

/// Turns the ids of v2 cgroups into paths, also for those removed since this was made.
class CgroupPaths {
 public:
  /// Throws if cgroup v2 is not mounted.
  CgroupPaths();

  /// Takes in the removals so far, and lets the next unknown id search the folders again.
  void refresh();
  /// As /proc/PID/cgroup shows it. Empty if the cgroup is not below the mount.
  std::optional<std::string> path_of(uint64_t id);

 private:
  struct Removed {
    uint64_t parent;
    std::string name;
  };

  [[nodiscard]] std::optional<std::string> known_path_of(uint64_t id) const;
  void collect_removals();
  void search_folders();

  sys::Fd root_;
  std::optional<Map<uint64_t, perfhook_removed_cgroup>> removals_;
  sys::UnsharedFd hook_;
  std::map<uint64_t, std::string> living_;
  std::map<uint64_t, Removed> removed_;
  bool has_searched_ = false;
};

}  // namespace perfhook::bpf::detail
