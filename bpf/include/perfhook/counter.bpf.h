// A counter that PerfEvent::member(event, "instructions") puts in the handler's group.
//
//     PERFHOOK_COUNTER(instructions);
//     __u64 since_last_run = perfhook_increase(instructions);
#pragma once

#include <perfhook/state.bpf.h>

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names and types

// There is one state for each CPU. ObjectSpec fits their number to the machine.
#define PERFHOOK_COUNTER(name)                   \
  struct {                                       \
    __uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY); \
    __uint(key_size, sizeof(__u32));             \
    __uint(value_size, sizeof(__u32));           \
  } name SEC(".maps");                           \
  PERFHOOK_STATE(name##__perfhook_counter, __u64, 1024)

// By how much this CPU's counter rose since the last call on this CPU, or since it was opened. If
// it cannot be read, gives 0 and counts the failure.
#define perfhook_increase(name) perfhook_increase_of(&name##__perfhook_counter, &name)

// Stores this CPU's count in `*count_pointer` and gives 1, or counts the failure and gives 0.
#define perfhook_read(name, count_pointer) \
  perfhook_read_from(&name##__perfhook_counter, &name, count_pointer)

// Some kernels refuse bpf_perf_event_read_value; all have this older helper.
static __always_inline int perfhook_read_from(void* states, void* counters, __u64* count) {
  const __u64 reading = bpf_perf_event_read(counters, BPF_F_CURRENT_CPU);
  if (reading >= (__u64)-4095) return perfhook_count_loss(states);
  *count = reading;
  return 1;
}

static __always_inline __u64 perfhook_increase_of(void* states, void* counters) {
  struct perfhook_state* state = perfhook_state_at(states, bpf_get_smp_processor_id());
  if (!state) return perfhook_count_loss(states);

  // A run that interrupts another takes nothing, so that no increase is handed out twice.
  __u64 increase = 0;
  __u64 now = 0;
  perfhook_atomic_add(&state->readings_under_way, 1);
  if (PERFHOOK_ONCE(state->readings_under_way) == 1 && perfhook_read_from(states, counters, &now)) {
    // A count that fell is that of a new counter, which started from 0.
    const __u64 last = PERFHOOK_ONCE(state->last_reading);
    increase = now >= last ? now - last : now;
    PERFHOOK_ONCE(state->last_reading) = now;
  }
  perfhook_atomic_add(&state->readings_under_way, -1);
  return increase;
}

// NOLINTEND(bugprone-macro-parentheses)
