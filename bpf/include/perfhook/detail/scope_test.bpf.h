// The test of whether a hit belongs to a target. The library puts a target's maps in the place of
// these before the load.
#pragma once

#include <perfhook/detail/state.bpf.h>

#ifndef __VMLINUX_H__
#include <stdbool.h>
#endif

struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, struct perfhook_scope_state);
} scope__perfhook_state SEC(".maps");

// A process tree's scope replaces this with PERFHOOK_MARK_WORDS entries.
struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, __u64);
} scope__perfhook_marks SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_CGROUP_ARRAY);
  __uint(max_entries, 1);
  __uint(key_size, 4);
  __uint(value_size, 4);
} scope__perfhook_cgroup SEC(".maps");

static __always_inline struct perfhook_scope_state* perfhook_get_scope(void) {
  const __u32 first = 0;
  return bpf_map_lookup_elem(&scope__perfhook_state, &first);
}

static __always_inline __u64* perfhook_mark_word(__u32 process) {
  const __u32 index = process / PERFHOOK_MARKS_PER_WORD;
  return bpf_map_lookup_elem(&scope__perfhook_marks, &index);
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
static __always_inline bool perfhook_passes(__u32 checks) {
  if ((checks & PERFHOOK_CHECK_TREE) && !perfhook_mark_of(bpf_get_current_pid_tgid() >> 32))
    return false;
  if (!(checks & ~PERFHOOK_CHECK_TREE)) return true;
  const struct perfhook_scope_state* scope = perfhook_get_scope();
  if (!scope || !perfhook_here_and_now(scope, checks)) return false;
  if (checks & PERFHOOK_CHECK_THREAD) return scope->thread == bpf_get_current_task();
  if (checks & PERFHOOK_CHECK_CGROUP) {
    return bpf_current_task_under_cgroup(&scope__perfhook_cgroup, 0) == 1;
  }
  return true;
}
