// What a scope's BPF side and src/bpf/gate/scope.cpp both read.
#pragma once

// The tests that make up a scope. A hit must pass each one that is set.
#define PERFHOOK_CHECK_TREE 1U
#define PERFHOOK_CHECK_THREAD 2U
#define PERFHOOK_CHECK_CGROUP 4U
#define PERFHOOK_CHECK_CPU 8U
#define PERFHOOK_CHECK_EXEC 16U

// The kernel's own ceilings, PID_MAX_LIMIT and the largest NR_CPUS, so no scope can outgrow them.
#define PERFHOOK_PID_LIMIT (4U << 20)
#define PERFHOOK_CPU_LIMIT 8192U

// A process has a two-bit mark, at its id in the initial pid namespace. Linux 5.10 has an atomic
// add but no atomic or, and the fork hook and the first scan may both add to a newborn's mark.
#define PERFHOOK_MARKS_PER_WORD 32U
#define PERFHOOK_MARK_WORDS (PERFHOOK_PID_LIMIT / PERFHOOK_MARKS_PER_WORD)

struct perfhook_scope_state {
  __u32 checks;
  __u32 has_execed;
  // The thread's task_struct. Unlike its id, that stays the same when it execs.
  __u64 thread;
  __u64 cgroup_id;
  // The target's id as the tool's pid namespace sees it.
  __u32 wanted_id;
  // Its process as the tool's pid namespace and as the initial one see it; 0 until it is found.
  __u32 found_process;
  __u32 root_process;
  // How many processes the scans have marked.
  __u32 marked;
  __u64 cpus[PERFHOOK_CPU_LIMIT / 64];
};
