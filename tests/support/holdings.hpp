#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <set>
#include <string>
#include <vector>

namespace perfhook::test {

/// This process's descriptors, as "3 -> /dev/null".
std::set<std::string> open_descriptors();

/// Those, and its mappings of files, BPF maps and perf events.
std::set<std::string> holdings();

/// A BPF program, map or link, by the kernel's id for it.
struct BpfObjectId {
  int lookup_command = 0;  ///< As BPF_PROG_GET_FD_BY_ID.
  uint32_t id = 0;
};

/// Those to which a process has a descriptor.
std::vector<BpfObjectId> bpf_objects_of(int pid);

/// Waits up to a minute, since the kernel frees some only after a grace period.
testing::AssertionResult come_to_be_freed(const std::vector<BpfObjectId>& objects);

}  // namespace perfhook::test
