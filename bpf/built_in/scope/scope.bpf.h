// The scope test for built-in programs, whose scope bpf::detail::Scope shares with them.
//
//     if (!perfhook_in_scope()) return 1;
//
// In an object that was given no scope, everything passes.
#pragma once

#include "built_in/scope/kernel_types.h"

#include <perfhook/detail/scope_test.bpf.h>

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
