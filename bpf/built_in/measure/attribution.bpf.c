// Credits what each CPU's counters gained to the task that was running, whenever that task leaves
// the CPU or changes its name, and when the reader asks.

#include "built_in/measure/attribution.h"
#include "built_in/measure/slice_counters.bpf.h"
#include "built_in/measure/task_key.bpf.h"
#include "built_in/scope/scope.bpf.h"

#include <perfhook/sums.bpf.h>

#define PF_EXITING 4
#define ENOENT 2

char LICENSE[] SEC("license") = "Dual BSD/GPL";

// A bit for each counter of context switches.
const volatile __u32 switch_counters = 0;

// Slices of which some count went to the next slice, or nowhere.
__u64 skipped_slices = 0;

PERFHOOK_SUMS(shares, struct perfhook_task_key, struct perfhook_slice, 1);

// Indexed as `counters` is.
struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, __u64);
} last_readings SEC(".maps");

struct workspace {
  __u64 is_busy;
  // The task that the last run left on this CPU.
  __u64 running;
  struct perfhook_slice slice;
};

struct {
  __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, struct workspace);
} workspaces SEC(".maps");

struct visible_ids {
  __u32 pid;
  __u32 tid;
};

// A task can be reaped, and lose its ids in a pid namespace, before its last slice ends.
struct {
  __uint(type, BPF_MAP_TYPE_LRU_HASH);
  __uint(max_entries, 4096);
  __type(key, __u32);
  __type(value, struct visible_ids);
} exiting SEC(".maps");

SEC("raw_tp/sched_process_exit")
int perfhook_exit(void* context) {
  if (!perfhook_in_scope()) return 0;
  const __u32 thread = bpf_get_current_pid_tgid();
  struct perfhook_task_key key = {};
  perfhook_fill_task_key(&key);
  const struct visible_ids ids = {key.pid, key.tid};
  bpf_map_update_elem(&exiting, &thread, &ids, BPF_ANY);
  return 0;
}

static __always_inline void restore_ids(struct perfhook_task_key* key) {
  if (perfhook_pid_namespace == PERFHOOK_INITIAL_PID_NAMESPACE) return;
  struct task_struct* task = (struct task_struct*)bpf_get_current_task();
  if (!(BPF_CORE_READ(task, flags) & PF_EXITING)) return;
  const __u32 thread = bpf_get_current_pid_tgid();
  const struct visible_ids* ids = bpf_map_lookup_elem(&exiting, &thread);
  if (!ids) return;
  if (!key->pid) key->pid = ids->pid;
  if (!key->tid) key->tid = ids->tid;
}

// Gives whether any counter rose.
static __always_inline bool take_increases(struct perfhook_slice* slice, bool is_switch) {
  const __u32 first = counter_index(0);
  __u64 any = 0;
  for (__u32 i = 0; i < PERFHOOK_MOST_COUNTERS && i < counters_in_use; ++i) {
    const __u32 index = first + i;
    __u64* last = bpf_map_lookup_elem(&last_readings, &index);
    if (!last) return false;
    // Some kernels refuse bpf_perf_event_read_value, so the times come from clocks among these.
    __u64 now = bpf_perf_event_read(&counters, index);
    if (now >= (__u64)-4095) {
      // An empty place is a CPU that is not watched, or not yet.
      if (now != (__u64)-ENOENT) perfhook_atomic_add(&skipped_slices, 1);
      slice->increases[i] = 0;
      continue;
    }
    // The kernel counts a switch just after its tracepoint, but it belongs to the task that leaves.
    // So it is taken in advance, and not taken back if the counter was then stopped.
    if (switch_counters >> i & 1) {
      if (is_switch && slice->increases[0]) ++now;
      if (now + 1 == *last) now = *last;
    }
    // A count that fell is that of a new counter, which started from 0.
    const __u64 increase = now >= *last ? now - *last : now;
    *last = now;
    slice->increases[i] = increase;
    any |= increase;
  }
  return any;
}

// Some kernels now and then switch tasks without the tracepoint.
static __always_inline bool has_missed_switch(struct workspace* here, __u64 current) {
  const __u64 expected = PERFHOOK_ONCE(here->running);
  return expected && expected != current;
}

// The slice is then that of several tasks, so it goes to none, and is a loss if one is in scope.
static __always_inline void drop_slice(struct workspace* here, const bool has_just_arrived) {
  if ((!has_just_arrived && perfhook_in_scope()) ||
      perfhook_task_in_scope((struct task_struct*)here->running)) {
    perfhook_atomic_add(&skipped_slices, 1);
  }
}

// `next` is the task that runs from now on, or 0 if the running one stays. Gives 1 if another run
// is under way on this CPU.
static __always_inline int end_slice(__u64 next, const bool has_just_arrived) {
  const __u32 only = 0;
  struct workspace* here = bpf_map_lookup_elem(&workspaces, &only);
  if (!here) return 0;
  const __u64 current = bpf_get_current_task();
  if (has_just_arrived && !has_missed_switch(here, current)) return 0;
  if (PERFHOOK_ONCE(here->is_busy)) {
    if (next) perfhook_atomic_add(&skipped_slices, 1);
    return 1;
  }
  PERFHOOK_ONCE(here->is_busy) = 1;
  if (take_increases(&here->slice, next != 0)) {
    if (has_missed_switch(here, current)) {
      drop_slice(here, has_just_arrived);
    } else if (!has_just_arrived && perfhook_in_scope()) {
      struct perfhook_task_key key = {};
      perfhook_fill_task_key(&key);
      restore_ids(&key);
      perfhook_add(shares, &key, here->slice);
    }
  }
  PERFHOOK_ONCE(here->running) = next ? next : current;
  PERFHOOK_ONCE(here->is_busy) = 0;
  return 0;
}

// The reader also runs it on each CPU, with no next task, and again for as long as it gives 1. That
// is in an interrupt, where the running task is the one that was interrupted.
SEC("raw_tp/sched_switch")
int perfhook_switch(struct bpf_raw_tracepoint_args* context) {
  return end_slice(context->args[2], false);
}

// It fires while the old name still holds.
SEC("raw_tp/task_rename")
int perfhook_rename(void* context) { return end_slice(0, false); }

// Where the kernel has this, a task whose arrival was not reported still gets its own slice.
SEC("raw_tp/sched_exit_tp")
int perfhook_arrival(void* context) { return end_slice(0, true); }
