#pragma once

#include <string>
#include <vector>

#include "sys/fd.hpp"

namespace perfhook::sys {

enum class CgroupHierarchy {
  perf,     ///< The one that perf events use: v2, unless perf_event is mounted as a v1 controller.
  unified,  ///< v2, the only one that BPF helpers see.
};

/// Opens a cgroup's folder, given that folder or the cgroup's name within the hierarchy. Throws if
/// there is none, or it belongs to another hierarchy.
Fd open_cgroup(const std::string& path, CgroupHierarchy hierarchy);

/// The processes in an open cgroup and in all below it that the caller's pid namespace sees.
std::vector<int> processes_in_cgroup(const Fd& folder);

}  // namespace perfhook::sys
