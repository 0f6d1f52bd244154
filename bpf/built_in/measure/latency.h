// What latency.bpf.c and src/measure both read.
#pragma once

#include <linux/types.h>

#include "built_in/measure/hit_key.h"

// For each thread. The kernel has the same limit on its return probes in user space.
#define PERFHOOK_DEEPEST_CALL 64
#define PERFHOOK_MOST_CALL_COUNTERS 16

struct perfhook_call_key {
  __u64 words[PERFHOOK_CALL_KEY_WORDS];
};

// In the order of bpf::detail::SliceCounters.
struct perfhook_call_counts {
  __u64 values[PERFHOOK_MOST_CALL_COUNTERS];
};
