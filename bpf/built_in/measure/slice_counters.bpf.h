// The counters that bpf::detail::SliceCounters opens on each CPU. The kit's counters take two maps
// each, and a program may use only 64.
#pragma once

#include <perfhook/detail/state.bpf.h>

#include "built_in/measure/attribution.h"

const volatile __u32 counters_in_use = 0;

struct {
  __uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
  __uint(max_entries, 1);
  __uint(key_size, sizeof(__u32));
  __uint(value_size, sizeof(__u32));
} counters SEC(".maps");

// The place in `counters` of one of this CPU's.
static __always_inline __u32 counter_index(__u32 counter) {
  return bpf_get_smp_processor_id() * PERFHOOK_MOST_COUNTERS + counter;
}
