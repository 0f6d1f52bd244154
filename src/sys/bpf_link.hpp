#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "sys/fd.hpp"

// The BPF links behind probes, which libbpf 1.1 and the headers of Linux 6.1 know only in part.
// A link that the kernel refuses is an empty Fd, with errno set.
namespace perfhook::sys {

/// The expected attach types of programs for one link with many probes.
constexpr uint32_t kprobe_multi_attach_type = 42;
constexpr uint32_t uprobe_multi_attach_type = 48;

/// A null `name` attaches a program to the hook that it was loaded for.
Fd link_raw_tracepoint(int program, const char* name, uint64_t cookie = 0);

/// The link keeps the event open.
Fd link_perf_event(int program, int event, uint64_t cookie);

/// Give `addresses` or `names`, and a cookie for each.
Fd link_kprobes(int program, std::span<const uint64_t> addresses,
                std::span<const char* const> names, std::span<const uint64_t> cookies,
                bool on_return);

/// The three lists run in parallel. A semaphore of 0 is none.
Fd link_uprobes(int program, const std::string& path, std::span<const uint64_t> offsets,
                std::span<const uint64_t> semaphores, std::span<const uint64_t> cookies,
                bool on_return);

/// Hits that a link's kprobes missed before any program was considered, for want of a return slot
/// or because another kprobe was running. Empty if the kernel does not say.
std::optional<uint64_t> missed_kprobe_hits(int link);

/// Whether the kernel describes a tracepoint's link down to its cookie. Every kernel that does also
/// counts the runs that it skips on tracepoints, for which there is no direct test.
bool describes_tracepoint_link(int link);

/// Runs a raw tracepoint's program once with these arguments, on `cpu` or else on the caller's.
/// Gives its result, or nothing with errno set.
std::optional<uint32_t> test_run(int program, std::span<const uint64_t> arguments, int cpu = -1);

/// Runs of a program that the kernel counted as skipped; 0 where it keeps no such count.
uint64_t recursion_misses(int program);

}  // namespace perfhook::sys
