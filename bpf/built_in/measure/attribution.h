// What attribution.bpf.c and src/measure both read.
#pragma once

#include <linux/types.h>

// A slice's increases must fit on the BPF stack.
#define PERFHOOK_MOST_COUNTERS 32

// Counter 0 is a clock that always runs.
struct perfhook_slice {
  __u64 increases[PERFHOOK_MOST_COUNTERS];
};
