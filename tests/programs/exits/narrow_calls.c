// A 32-bit program without a C library. It calls narrow_function() 100 times, which returns -1 and
// 0 in turn.

#include "programs/probed/probed.h"

volatile int sink;

PROBED int narrow_function(int i) { return i % 2 - 1; }

void _start(void) {  // NOLINT(bugprone-reserved-identifier,readability-identifier-naming)
  for (int i = 0; i < 100; ++i) sink = narrow_function(i);
  __asm__ volatile("int $0x80" : : "a"(1), "b"(0));
}
