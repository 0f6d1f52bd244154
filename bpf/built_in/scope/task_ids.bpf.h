// Process and thread ids as the tool's pid namespace sees them.
//
// BPF's own helpers give the initial namespace's ids, or fail for a task in a namespace below the
// one asked for. Here an id is 0 only if the task is outside the tool's namespace, or, with the
// tool in a namespace of its own, once the task has been reaped and the kernel has dropped its ids.
#pragma once

#include "built_in/scope/kernel_types.h"

#include <perfhook/detail/task.bpf.h>

// Set before load to the inode number of /proc/self/ns/pid.
const volatile __u32 perfhook_pid_namespace = PERFHOOK_INITIAL_PID_NAMESPACE;

// A task has one id for its own namespace and one for each above it.
static __always_inline struct upid* perfhook_id_at(struct pid* ids, __u32 level) {
  return (void*)ids + __builtin_preserve_field_info(ids->numbers, BPF_FIELD_BYTE_OFFSET) +
         level * bpf_core_type_size(struct upid);
}

static __always_inline __u32 perfhook_visible_id(struct pid* ids) {
  return perfhook_id_in((struct pid___perfhook*)ids, perfhook_pid_namespace);
}

static __always_inline __u32 perfhook_task_pid(struct task_struct* task) {
  if (perfhook_pid_namespace == PERFHOOK_INITIAL_PID_NAMESPACE) return BPF_CORE_READ(task, tgid);
  return perfhook_visible_id(BPF_CORE_READ(task, group_leader, thread_pid));
}

static __always_inline __u32 perfhook_task_tid(struct task_struct* task) {
  if (perfhook_pid_namespace == PERFHOOK_INITIAL_PID_NAMESPACE) return BPF_CORE_READ(task, pid);
  return perfhook_visible_id(BPF_CORE_READ(task, thread_pid));
}

static __always_inline __u32 perfhook_current_pid(void) {
  if (perfhook_pid_namespace == PERFHOOK_INITIAL_PID_NAMESPACE) {
    return bpf_get_current_pid_tgid() >> 32;
  }
  return perfhook_task_pid((struct task_struct*)bpf_get_current_task());
}

static __always_inline __u32 perfhook_current_tid(void) {
  if (perfhook_pid_namespace == PERFHOOK_INITIAL_PID_NAMESPACE) return bpf_get_current_pid_tgid();
  return perfhook_task_tid((struct task_struct*)bpf_get_current_task());
}
