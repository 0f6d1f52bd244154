#pragma once

#include <sched.h>
#include <perfhook/event.hpp>

#include "support/work.h"

namespace perfhook::test {

/// Counts exactly what call_getppid() does.
inline Event getppid_calls() { return events::tracepoint("syscalls", "sys_enter_getppid"); }

/// Keeps the calling thread on one CPU until it ends.
class Pinned {
 public:
  explicit Pinned(int cpu) {
    sched_getaffinity(0, sizeof before_, &before_);
    pin_to_cpu(cpu);
  }
  Pinned(const Pinned&) = delete;
  Pinned& operator=(const Pinned&) = delete;
  ~Pinned() { sched_setaffinity(0, sizeof before_, &before_); }

 private:
  cpu_set_t before_{};
};

inline void call_getppid_on(int cpu, uint64_t calls) {
  const Pinned pinned{cpu};
  call_getppid(calls);
}

}  // namespace perfhook::test
