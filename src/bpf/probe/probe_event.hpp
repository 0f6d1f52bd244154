#pragma once

#include <perfhook/error.hpp>

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "sys/fd.hpp"

// The perf events behind single probes. Each is opened once, disabled: its program runs on every
// CPU from the attach on, and the event itself counts nothing. A refusal is an empty Fd and errno.
namespace perfhook::bpf::detail {

/// These throw not_supported if the kernel was built without that kind of probe.
uint32_t kprobe_event_type();
uint32_t uprobe_event_type();

/// A `tid` matters only for a uprobe that is defined in tracefs: see open_uprobe_event().
sys::Fd open_tracepoint_event(uint64_t id, int tid = -1);

/// With a null `function`, `offset` is an address.
sys::Fd open_kprobe_event(uint32_t type, const char* function, uint64_t offset, bool on_return);

/// A `tid` other than -1 keeps the breakpoint out of other address spaces.
sys::Fd open_uprobe_event(uint32_t type, const std::string& path, uint64_t offset,
                          uint64_t semaphore, bool on_return, int tid);

bool has_cookies();

/// Attaches a program, and gives the descriptor that keeps it attached: a link where the kernel has
/// them, and else a copy of the event's. `hook` is for messages.
sys::Fd attach_to_event(int program, const sys::Fd& event, std::optional<uint64_t> cookie,
                        const std::string& hook);

/// The Error for a probe that was refused for no reason of its own kind. `needs_admin` says that
/// CAP_PERFMON is not enough for it.
Error probe_failure(int errnum, const std::string& hook, bool needs_admin = false);

Error cookies_unsupported(const std::string& hook, const char* since);

/// "a, b, c and 7 more", for a message. The names may come from a traced file.
std::string abridge(std::span<const std::string> names);

}  // namespace perfhook::bpf::detail
