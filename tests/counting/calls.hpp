#pragma once

#include <sched.h>
#include <perfhook/event.hpp>

#include "support/pinned.hpp"
#include "support/work.h"

namespace perfhook::test {

/// Counts exactly what call_getppid() does.
inline Event getppid_calls() { return events::tracepoint("syscalls", "sys_enter_getppid"); }

inline void call_getppid_on(int cpu, uint64_t calls) {
  const Pinned pinned{cpu};
  call_getppid(calls);
}

}  // namespace perfhook::test
