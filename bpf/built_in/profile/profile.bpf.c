// Adds up samples by thread name and stack.
//
// The further counters count for a whole CPU. So that a sample gets what its own thread did since
// its previous one, they are also read at each task switch, and the thread carries the increase.

#include "built_in/profile/profile.h"

#include <perfhook/counter.bpf.h>
#include <perfhook/stacks.bpf.h>
#include <perfhook/sums.bpf.h>
#include <perfhook/table.bpf.h>

#include <linux/bpf_perf_event.h>

#define PF_EXITING 4

char LICENSE[] SEC("license") = "Dual BSD/GPL";

const volatile __u32 counters_in_use = 0;
const volatile __u64 hits_per_sample = 1;

__u64 samples_taken = 0;
// Samples after which the kernel stopped the event until its next tick.
__u64 throttles = 0;
// Times that the further counters' increases were dropped, as it was unknown whose they were.
__u64 skipped_slices = 0;

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct hw_perf_event___perfhook {
  __u64 interrupts;
};

struct perf_event___perfhook {
  struct hw_perf_event___perfhook hw;
};

// What an overflow handler's context really points to.
struct bpf_perf_event_data_kern___perfhook {
  struct perf_event___perfhook* event;
};
#pragma clang attribute pop
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

PERFHOOK_SUMS(paths, struct perfhook_path, struct perfhook_path_totals, 1);
// By the task's address, since every CPU's idle task has the same id.
PERFHOOK_TABLE(carried, __u64, struct perfhook_carried, 1);
// What threads still carried when they exited. It is kept out of `paths` because an NMI cannot
// insert into a hash while it interrupts an insert there.
PERFHOOK_SUMS(unsampled, struct perfhook_comm, struct perfhook_increases, 1);

#define EACH_COUNTER(apply) apply(0) apply(1) apply(2) apply(3) apply(4) apply(5) apply(6) apply(7)
#define DECLARE_COUNTER(index) PERFHOOK_COUNTER(with_##index);
EACH_COUNTER(DECLARE_COUNTER)

struct {
  __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, __u64);
} hits SEC(".maps");

// Some kernels now and then switch tasks without the tracepoint.
struct occupant {
  __u64 task;  // As last reported, or 0.
  __u64 is_doubted;
};

struct {
  __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, struct occupant);
} occupants SEC(".maps");

// Gives whether any counter rose. The verifier drops the code of those that are not in use.
static __always_inline int take_increases(struct perfhook_increases* with) {
  __u64 any = 0;
#define READ_COUNTER(index) \
  if (counters_in_use > (index)) any |= with->of[index] = perfhook_increase(with_##index);
  EACH_COUNTER(READ_COUNTER)
  return any != 0;
}

static __always_inline int has_missed_switch(const struct occupant* here) {
  return here->task && here->task != bpf_get_current_task();
}

// After a missed switch the increases are those of several tasks, so they go to none.
static __always_inline void drop_after_missed_switch(struct occupant* here) {
  if (!has_missed_switch(here)) return;
  struct perfhook_increases with = {};
  if (take_increases(&with)) perfhook_atomic_add(&skipped_slices, 1);
  *here = (struct occupant){.task = bpf_get_current_task()};
}

// A sample can also find another task than was reported because it interrupts the switch itself.
// That does not happen twice in a row, so the first such sample only leaves the counters alone.
static __always_inline void take_sampled_increases(struct perfhook_increases* with) {
  struct occupant* here = perfhook_state_at(&occupants, 0);
  if (!here) return;
  if (!has_missed_switch(here)) {
    take_increases(with);
  } else if (here->is_doubted) {
    drop_after_missed_switch(here);
  } else {
    here->is_doubted = 1;
  }
}

// A sample can interrupt the handler of a task switch, so both change the amounts atomically.
static __always_inline void take_carried(struct perfhook_increases* with) {
  const __u64 task = bpf_get_current_task();
  struct perfhook_carried* entry = bpf_map_lookup_elem(&carried, &task);
  if (!entry) return;
#pragma unroll
  for (__u32 i = 0; i < PERFHOOK_MOST_WITH; ++i) {
    const __u64 amount = PERFHOOK_ONCE(entry->with.of[i]);
    perfhook_atomic_add(&entry->with.of[i], -amount);
    with->of[i] += amount;
  }
}

static __always_inline void add_sample(struct perfhook_stack_id stack,
                                       const struct perfhook_path_totals* totals) {
  struct perfhook_path path = {.stack = stack};
  bpf_get_current_comm(&path.comm, sizeof path.comm);
  perfhook_add(paths, &path, *totals);
  perfhook_atomic_add(&samples_taken, 1);
}

// The kernel reports throttling only in a ring, and an event that follows a process can have none.
// But it marks the event before it runs the handler (__perf_event_account_interrupt).
static __always_inline int is_being_throttled(struct bpf_perf_event_data* sample) {
  const struct bpf_perf_event_data_kern___perfhook* context = (void*)sample;
  return BPF_CORE_READ(context, event, hw.interrupts) == ~0ULL;
}

SEC("perf_event")
int on_overflow(struct bpf_perf_event_data* sample) {
  struct perfhook_path_totals totals = {.samples = 1, .weight = sample->sample_period};
  if (counters_in_use > 0) {
    take_sampled_increases(&totals.with);
    take_carried(&totals.with);
  }
  if (is_being_throttled(sample)) perfhook_atomic_add(&throttles, 1);
  add_sample(perfhook_stack(sample), &totals);
  return 0;
}

// The kernel runs a tracepoint's handler at every hit, whatever the period.
SEC("tracepoint")
int on_hit(void* record) {
  __u64* since_sample = perfhook_state_at(&hits, 0);
  if (!since_sample || ++*since_sample < hits_per_sample) return 1;
  *since_sample = 0;
  const struct perfhook_path_totals totals = {.samples = 1, .weight = hits_per_sample};
  add_sample(perfhook_stack(record), &totals);
  return 1;
}

static __always_inline void add_unsampled(__u64 task, struct perfhook_increases* with) {
  struct perfhook_comm comm = {};
  bpf_get_current_comm(&comm, sizeof comm);
  take_carried(with);
  bpf_map_delete_elem(&carried, &task);
  perfhook_add(unsampled, &comm, *with);
}

// For the target's threads, as they leave the CPU.
SEC("raw_tp")
int carry_slice(void* context) {
  const __u64 task = bpf_get_current_task();
  struct occupant* here = perfhook_state_at(&occupants, 0);
  if (here) drop_after_missed_switch(here);
  struct perfhook_increases with = {};
  const int has_risen = take_increases(&with);
  if (BPF_CORE_READ((struct task_struct___perfhook*)task, flags) & PF_EXITING) {
    add_unsampled(task, &with);
    return 0;
  }
  struct perfhook_carried* entry = has_risen ? perfhook_entry(carried, &task) : 0;
  if (!entry) return 0;
  bpf_get_current_comm(&entry->comm, sizeof entry->comm);
#pragma unroll
  for (__u32 i = 0; i < PERFHOOK_MOST_WITH; ++i)
    perfhook_atomic_add(&entry->with.of[i], with.of[i]);
  return 0;
}

// For every thread, after the above: what is left was not the target's.
SEC("raw_tp")
int drop_slice(void* context) {
  struct perfhook_increases with = {};
  take_increases(&with);
  return 0;
}

// For every switch, after the two above.
SEC("raw_tp")
int expect_next(struct bpf_raw_tracepoint_args* context) {
  struct occupant* here = perfhook_state_at(&occupants, 0);
  if (here) *here = (struct occupant){.task = context->args[2]};
  return 0;
}

// Where the kernel has sched_exit_tp, a task whose arrival was not reported keeps its own slice.
SEC("raw_tp")
int check_arrival(void* context) {
  struct occupant* here = perfhook_state_at(&occupants, 0);
  if (here) drop_after_missed_switch(here);
  return 0;
}

// For every thread that exits. One that has left the target's CPUs or cgroup would otherwise leave
// its entry to the next task that gets its address.
SEC("raw_tp")
int settle_exit(void* context) {
  const __u64 task = bpf_get_current_task();
  struct perfhook_increases with = {};
  if (bpf_map_lookup_elem(&carried, &task)) add_unsampled(task, &with);
  return 0;
}
