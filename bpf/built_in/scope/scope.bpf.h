// The scope test, for the gate and for built-in programs that apply it themselves.
//
//     if (!perfhook_in_scope()) return 1;
//
// bpf::detail::Scope fills these maps and shares them with an object before it is loaded. In an
// object that was given no scope, everything passes.
#pragma once

#include "built_in/scope/kernel_types.h"
#include "built_in/scope/scope_state.h"

struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, struct perfhook_scope_state);
} perfhook_scope SEC(".maps");

// A process tree's scope replaces this with PERFHOOK_MARK_WORDS entries.
struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, __u64);
} perfhook_marks SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_CGROUP_ARRAY);
  __uint(max_entries, 1);
  __uint(key_size, 4);
  __uint(value_size, 4);
} perfhook_cgroup SEC(".maps");

static __always_inline struct perfhook_scope_state* perfhook_get_scope(void) {
  const __u32 first = 0;
  return bpf_map_lookup_elem(&perfhook_scope, &first);
}

static __always_inline __u64* perfhook_mark_word(__u32 process) {
  const __u32 index = process / PERFHOOK_MARKS_PER_WORD;
  return bpf_map_lookup_elem(&perfhook_marks, &index);
}

static __always_inline __u32 perfhook_mark_shift(__u32 process) {
  return process % PERFHOOK_MARKS_PER_WORD * 2;
}

static __always_inline __u64 perfhook_mark_of(__u32 process) {
  const volatile __u64* word = perfhook_mark_word(process);
  return word ? (*word >> perfhook_mark_shift(process)) & 3 : 0;
}

// The tests that do not depend on the task.
static __always_inline bool perfhook_here_and_now(const struct perfhook_scope_state* scope,
                                                  __u32 checks) {
  if ((checks & PERFHOOK_CHECK_EXEC) && !scope->has_execed) return false;
  if (!(checks & PERFHOOK_CHECK_CPU)) return true;
  const __u32 cpu = bpf_get_smp_processor_id() % PERFHOOK_CPU_LIMIT;
  return (scope->cpus[cpu / 64] >> (cpu % 64)) & 1;
}

// With `checks` constant, the verifier drops the tests that are not asked for.
static __always_inline bool perfhook_process_passes(__u32 checks, __u32 running_process) {
  if ((checks & PERFHOOK_CHECK_TREE) && !perfhook_mark_of(running_process)) return false;
  if (!(checks & ~PERFHOOK_CHECK_TREE)) return true;
  const struct perfhook_scope_state* scope = perfhook_get_scope();
  if (!scope || !perfhook_here_and_now(scope, checks)) return false;
  if (checks & PERFHOOK_CHECK_THREAD) return scope->thread == bpf_get_current_task();
  if (checks & PERFHOOK_CHECK_CGROUP) {
    return bpf_current_task_under_cgroup(&perfhook_cgroup, 0) == 1;
  }
  return true;
}

static __always_inline bool perfhook_passes(__u32 checks) {
  return perfhook_process_passes(
      checks, checks & PERFHOOK_CHECK_TREE ? bpf_get_current_pid_tgid() >> 32 : 0);
}

// Whether the running task is in scope on this CPU. At sched_switch that is the task that leaves.
static __always_inline bool perfhook_in_scope(void) {
  const struct perfhook_scope_state* scope = perfhook_get_scope();
  return scope && perfhook_passes(scope->checks);
}

// The same for any task, such as the one that a switch brings in. No helper tests another task's
// cgroup, so this climbs from it, and finds a scope that is at most 31 levels above.
static __always_inline bool perfhook_task_passes(const struct perfhook_scope_state* scope,
                                                 __u32 checks, struct task_struct* task) {
  if (!perfhook_here_and_now(scope, checks)) return false;
  if (checks & PERFHOOK_CHECK_TREE) return perfhook_mark_of(BPF_CORE_READ(task, tgid));
  if (checks & PERFHOOK_CHECK_THREAD) return scope->thread == (__u64)task;
  if (!(checks & PERFHOOK_CHECK_CGROUP)) return true;
  struct cgroup* group = BPF_CORE_READ(task, cgroups, dfl_cgrp);
  for (int level = 0; level < 32 && group; ++level) {
    if (BPF_CORE_READ(group, kn, id) == scope->cgroup_id) return true;
    group = BPF_CORE_READ(group, self.parent, cgroup);
  }
  return false;
}

static __always_inline bool perfhook_task_in_scope(struct task_struct* task) {
  const struct perfhook_scope_state* scope = perfhook_get_scope();
  return scope && perfhook_task_passes(scope, scope->checks, task);
}
