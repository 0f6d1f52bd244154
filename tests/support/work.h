// Work of a size known beforehand, for tests and for the programs that they measure.
#pragma once

#include <sched.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

// touch_pages() faults within this range and nothing else does, so a handler can tell its faults.
#define TOUCH_BASE 0x2000000000ULL
#define TOUCH_END 0x3000000000ULL

// Runs `instructions` user-mode instructions, rounded down to an even number of at least 2.
static inline __attribute__((always_inline)) void spin(uint64_t instructions) {
  uint64_t rounds = instructions < 2 ? 1 : instructions / 2;
#if defined(__aarch64__)
  __asm__ volatile("1: subs %0, %0, #1\n b.ne 1b" : "+r"(rounds) : : "cc");
#else
  __asm__ volatile("1: dec %0\n jnz 1b" : "+r"(rounds) : : "cc");
#endif
}

// Takes one minor fault on each of `pages` fresh pages, up to 1 GiB.
__attribute__((no_sanitize("address"))) static inline void touch_pages(size_t pages) {
  const size_t page = (size_t)sysconf(_SC_PAGESIZE);
  void* memory = MAP_FAILED;
  for (uintptr_t at = TOUCH_BASE; memory == MAP_FAILED && at < TOUCH_END; at += 1ULL << 30) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    memory = mmap((void*)at, pages * page, PROT_READ | PROT_WRITE,
                  MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
  }
  // AddressSanitizer reserves the range, so under it the pages lie elsewhere.
  if (memory == MAP_FAILED) {
    memory = mmap(0, pages * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  }
  if (memory == MAP_FAILED) abort();
  madvise(memory, pages * page, MADV_NOHUGEPAGE);
  // Another thread's fork would write-protect a page between its fault and the retried store.
  madvise(memory, pages * page, MADV_DONTFORK);
  for (size_t i = 0; i < pages; ++i) ((volatile char*)memory)[i * page] = 1;
  munmap(memory, pages * page);
}

// Makes `calls` getppid system calls, which no runtime makes by itself.
static inline void call_getppid(uint64_t calls) {
  for (uint64_t i = 0; i < calls; ++i) syscall(SYS_getppid);
}

// Moves the calling thread to one CPU.
static inline void pin_to_cpu(int cpu) {
  cpu_set_t set;
  CPU_ZERO(&set);
  CPU_SET(cpu, &set);
  if (sched_setaffinity(0, sizeof set, &set) != 0) abort();
}
