// Times the calls of a function or system call, and adds up what counters gained inside them.
//
// Each thread has a stack of the calls that it is in. A return is paired with its entry by the
// stack pointer, so a call that never returns, or whose entry was not seen, disturbs no other.
// A call that others have overtaken is parked, since it may be on a coroutine's stack and return
// yet.

#include "built_in/measure/latency.h"
#include "built_in/measure/hit_key.bpf.h"
#include "built_in/measure/slices.bpf.h"
#include "built_in/uprobe/call_frame.bpf.h"

#include <bpf/bpf_tracing.h>
#include <perfhook/histograms.bpf.h>
#include <perfhook/sums.bpf.h>
#include <perfhook/table.bpf.h>

char LICENSE[] SEC("license") = "Dual BSD/GPL";

// Two stack pointers further apart than this are on different stacks, such as an interrupt's.
const volatile __u64 stack_reach = 0;

const volatile __u32 parks_calls = 0;

__u64 unreturned_calls = 0;
// The reader sets this once it sees every system call of the tasks whose returns it sees.
volatile __u64 started_ns = 0;
__u64 early_calls = 0;
__u64 too_deep_calls = 0;
// Calls during which a counter could not be read, or a context switch was not seen.
__u64 uncounted_calls = 0;

// Unlike a thread's id, its task_struct stays the same through exec, and differs among idle tasks.
struct place {
  __u64 task;
  __u64 level;
};

struct call {
  __u64 stack_pointer;
  __u64 start_ns;
  __u64 failures_before;
  struct perfhook_call_key key;
  struct perfhook_call_counts counts;

  // The rest is the thread's own state. It is kept at level 0, so that most calls take one entry.
  __u64 depth;
  __u64 switches;
  __u64 is_off_cpu;
  __u64 failures;
  // The sum of the time slices that the thread has ended.
  struct perfhook_call_counts ended;
};

PERFHOOK_TABLE(calls, struct place, struct call, 1);
PERFHOOK_HISTOGRAMS(times, struct perfhook_call_key, 1);
PERFHOOK_SUMS(totals, struct perfhook_call_key, struct perfhook_call_counts, 1);

// These count as unreturned meanwhile. Most were left by an exception, and are pushed out in time.
struct {
  __uint(type, BPF_MAP_TYPE_LRU_HASH);
  __uint(max_entries, 1);
  __type(key, struct perfhook_call_frame);
  __type(value, struct call);
} parked SEC(".maps");

static __always_inline struct call* call_at(__u64 task, __u64 level) {
  const struct place place = {task, level};
  return bpf_map_lookup_elem(&calls, &place);
}

static __always_inline void remove_call(__u64 task, __u64 level) {
  const struct place place = {task, level};
  bpf_map_delete_elem(&calls, &place);
}

// Takes the call at a level off its thread's stack. Level 0's entry is left to the caller. The
// verifier checks a function that is not static only once.
__noinline int abandon_call(__u64 task, __u64 level, int may_return) {
  const struct call* call = call_at(task, level);
  if (call && may_return && parks_calls) {
    const struct perfhook_call_frame frame = perfhook_call_frame_at(call->stack_pointer);
    bpf_map_update_elem(&parked, &frame, call, BPF_ANY);
  }
  if (level) remove_call(task, level);
  perfhook_atomic_add(&unreturned_calls, 1);
  return 0;
}

static __always_inline void abandon_calls(struct call* thread, __u64 task, __u64 depth,
                                          const bool may_return) {
  for (int i = 0; i < PERFHOOK_DEEPEST_CALL && PERFHOOK_ONCE(thread->depth) > depth; ++i) {
    abandon_call(task, --PERFHOOK_ONCE(thread->depth), may_return);
  }
}

static __always_inline void credit_slice(const struct perfhook_slice* slice, void* to) {
  struct call* thread = to;
  for (__u32 i = 0; thread && i < PERFHOOK_MOST_CALL_COUNTERS && i < counters_in_use; ++i) {
    thread->ended.values[i] += slice->increases[i];
  }
}

// A CPU learns of an unreported switch only at its next one. By then the thread that left may have
// ended its call on another CPU, so each thread also checks that it leaves and arrives in turn.
static __always_inline void expect_off_cpu(struct call* thread, const __u64 before,
                                           const __u64 after) {
  perfhook_atomic_add(&thread->failures, PERFHOOK_ONCE(thread->is_off_cpu) ^ before);
  PERFHOOK_ONCE(thread->is_off_cpu) = after;
}

// A uprobe's handler can be preempted between reading the slice under way and those that have
// ended, and then tries again.
static __always_inline void read_thread_counts(struct call* thread,
                                               struct perfhook_call_counts* counts) {
  for (int attempt = 0; attempt < 3; ++attempt) {
    const __u64 switches = PERFHOOK_ONCE(thread->switches);
    for (__u32 i = 0; i < PERFHOOK_MOST_CALL_COUNTERS && i < counters_in_use; ++i) {
      counts->values[i] = peek_at_slice(i, &thread->failures) + thread->ended.values[i];
    }
    expect_off_cpu(thread, false, false);
    asm volatile("" : : : "memory");
    if (PERFHOOK_ONCE(thread->switches) == switches) return;
  }
  ++thread->failures;
}

static __always_inline void enter(void* context, __u64 stack_pointer, const bool is_tail_call) {
  if (parks_calls && unreturned_calls) {
    const struct perfhook_call_frame frame = perfhook_call_frame_at(stack_pointer);
    if (bpf_map_lookup_elem(&parked, &frame)) bpf_map_delete_elem(&parked, &frame);
  }
  struct place place = {bpf_get_current_task(), 0};
  struct call* thread = perfhook_entry(calls, &place);
  if (!thread) return;

  // Stacks grow down, so a call that began at or below this point is over, unless it jumped here.
  for (int i = 0; i < PERFHOOK_DEEPEST_CALL && PERFHOOK_ONCE(thread->depth); ++i) {
    const __u64 level = PERFHOOK_ONCE(thread->depth) - 1;
    const struct call* last = call_at(place.task, level);
    const __u64 height = last ? stack_pointer - last->stack_pointer : 1;
    if (height >= stack_reach || (is_tail_call && height == 0)) break;
    abandon_call(place.task, level, height != 0);
    PERFHOOK_ONCE(thread->depth) = level;
  }

  place.level = PERFHOOK_ONCE(thread->depth);
  if (place.level >= PERFHOOK_DEEPEST_CALL) return perfhook_atomic_add(&too_deep_calls, 1);
  struct call* call = place.level ? perfhook_entry(calls, &place) : thread;
  if (!call) return;
  ++PERFHOOK_ONCE(thread->depth);
  call->stack_pointer = stack_pointer;
  call->key = (struct perfhook_call_key){};
  perfhook_put_task(call->key.words);
  perfhook_put_parts(call->key.words, context, 0);
  if (counters_in_use) {
    perfhook_atomic_add(&thread->failures, hand_slice_to(place.task));
    call->failures_before = thread->failures;
    read_thread_counts(thread, &call->counts);
  }
  call->start_ns = bpf_ktime_get_ns();
}

// Turns the call's counts into their increases. One that fell is from a counter that was replaced.
static __always_inline bool finish_counts(struct call* thread, struct call* call) {
  struct perfhook_call_counts now;
  perfhook_atomic_add(&thread->failures, hand_slice_to(bpf_get_current_task()));
  read_thread_counts(thread, &now);
  __u64 any = 0;
  for (__u32 i = 0; i < PERFHOOK_MOST_CALL_COUNTERS && i < counters_in_use; ++i) {
    call->counts.values[i] = now.values[i] - call->counts.values[i];
    any |= call->counts.values[i];
  }
  return thread->failures == call->failures_before && (__s64)any >= 0;
}

// Its thread's counters were not followed meanwhile.
static __always_inline void leave_parked(void* context, __u64 stack_pointer, __u64 end_ns) {
  const struct perfhook_call_frame frame = perfhook_call_frame_at(stack_pointer);
  struct call* call = parks_calls ? bpf_map_lookup_elem(&parked, &frame) : 0;
  if (!call) return;
  perfhook_put_parts(call->key.words, context, PERFHOOK_PART_RESULT);
  if (perfhook_record(times, &call->key, end_ns - call->start_ns) && counters_in_use) {
    perfhook_atomic_add(&uncounted_calls, 1);
  }
  perfhook_atomic_add(&unreturned_calls, -1);
  bpf_map_delete_elem(&parked, &frame);
}

static __always_inline void leave(void* context, __u64 stack_pointer) {
  const __u64 end_ns = bpf_ktime_get_ns();
  const __u64 task = bpf_get_current_task();
  struct call* thread = call_at(task, 0);
  __u64 level = thread ? thread->depth : 0;
  struct call* call = 0;
  for (int i = 0; i < PERFHOOK_DEEPEST_CALL && level; ++i) {
    call = --level ? call_at(task, level) : thread;
    if (call && call->stack_pointer == stack_pointer) break;
    call = 0;
  }
  if (!thread || !call) return leave_parked(context, stack_pointer, end_ns);
  const bool has_counts = counters_in_use && finish_counts(thread, call);
  abandon_calls(thread, task, level + 1, true);

  perfhook_put_parts(call->key.words, context, PERFHOOK_PART_RESULT);
  if (perfhook_record(times, &call->key, end_ns - call->start_ns) && counters_in_use) {
    if (has_counts) {
      perfhook_add(totals, &call->key, call->counts);
    } else {
      perfhook_atomic_add(&uncounted_calls, 1);
    }
  }
  thread->depth = level;
  remove_call(task, level);
}

// System calls do not nest, so any stack pointer will do. A 0 would hide the hit from other perf
// users.
SEC("tracepoint")
int enter_syscall(void* context) {
  enter(context, 0, false);
  return 1;
}

SEC("tracepoint")
int leave_syscall(void* context) {
  // A task that is born later returns from a clone that it never entered.
  struct task_struct* task = (struct task_struct*)bpf_get_current_task();
  if (started_ns && !call_at((__u64)task, 0) && BPF_CORE_READ(task, start_time) < started_ns) {
    perfhook_atomic_add(&early_calls, 1);
  }
  leave(context, 0);
  return 1;
}

SEC("kprobe")
int enter_function(struct pt_regs* registers) {
  enter(registers, PT_REGS_SP(registers), false);
  return 0;
}

SEC("kprobe")
int enter_by_tail_call(struct pt_regs* registers) {
  enter(registers, PT_REGS_SP(registers), true);
  return 0;
}

SEC("kprobe")
int leave_at_return(struct pt_regs* registers) {
  leave(registers, PT_REGS_SP(registers));
  return 0;
}

SEC("kprobe")
int leave_function(struct pt_regs* registers) {
  leave(registers, perfhook_stack_pointer_before_return(registers));
  return 0;
}

// For the tracepoints of exit and exec, whose first argument is the task.
SEC("raw_tp")
int forget_thread(struct bpf_raw_tracepoint_args* context) {
  const __u64 task = context->args[0];
  struct call* thread = call_at(task, 0);
  if (!thread) return 0;
  abandon_calls(thread, task, 0, false);
  remove_call(task, 0);
  return 0;
}

static __always_inline void note_switch(struct call* thread, const bool leaves, __u64 faults) {
  if (!thread) return;
  expect_off_cpu(thread, !leaves, leaves);
  ++thread->switches;
  thread->failures += faults;
}

// The counters are read only if one of the two threads is in a call.
SEC("raw_tp/sched_switch")
int switch_thread(struct bpf_raw_tracepoint_args* context) {
  const __u64 next = context->args[2];
  struct call* leaving = call_at(context->args[1], 0);
  struct call* arriving = call_at(next, 0);
  // The asm keeps the compiler from testing both pointers in one OR, which the verifier refuses.
  bool is_wanted = leaving;
  asm volatile("" : "+r"(is_wanted));
  if (!is_wanted && !arriving) {
    hand_slice_to(next);
    return 0;
  }
  const __u64 faults = end_slice(AT_SWITCH, next, leaving);
  note_switch(leaving, true, faults);
  note_switch(arriving, false, faults & ~SLICE_DROPPED);
  return 0;
}
