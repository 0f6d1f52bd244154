// Keeps a thread's or a process tree's scope up to date.
//
// Nothing happens at exit: a task keeps its place until the kernel gives its id or its memory to a
// new one, so that its last events are still in scope.

#include "built_in/scope/scope.bpf.h"
#include "built_in/scope/task_ids.bpf.h"

#define CLONE_THREAD 0x10000

char LICENSE[] SEC("license") = "Dual BSD/GPL";

static __always_inline void add_to_mark(__u32 process, __s64 amount) {
  __u64* word = perfhook_mark_word(process);
  if (word) __sync_fetch_and_add(word, (__u64)amount << perfhook_mark_shift(process));
}

// Runs in the parent, before the new task can.
SEC("raw_tp/task_newtask")
int perfhook_fork(struct bpf_raw_tracepoint_args* context) {
  struct task_struct* child = (struct task_struct*)context->args[0];
  const __u64 clone_flags = context->args[1];
  struct perfhook_scope_state* scope = perfhook_get_scope();
  if (!scope) return 0;
  if (scope->checks & PERFHOOK_CHECK_THREAD) {
    if (scope->thread == (__u64)child) scope->thread = 0;
    return 0;
  }
  const __u32 process = BPF_CORE_READ(child, tgid);
  if ((clone_flags & CLONE_THREAD) || process == 0) return 0;
  // A scan marks a child only after its parent. Reading them in the opposite order means that a
  // mark found under an unmarked parent is a dead process's.
  const __s64 old_mark = perfhook_mark_of(process);
  if (perfhook_mark_of(bpf_get_current_pid_tgid() >> 32)) {
    if (!old_mark) add_to_mark(process, 1);
  } else if (old_mark) {
    add_to_mark(process, -old_mark);
  }
  return 0;
}

SEC("raw_tp/sched_process_exec")
int perfhook_exec(void* context) {
  struct perfhook_scope_state* scope = perfhook_get_scope();
  if (!scope) return 0;
  const __u32 process = bpf_get_current_pid_tgid() >> 32;
  if (scope->thread == bpf_get_current_task() ||
      (process == scope->root_process && perfhook_mark_of(process))) {
    scope->has_execed = 1;
  }
  return 0;
}

// Visits each task of the reader's pid namespace, in the reader's context. It finds the target, and
// marks the children of marked processes. The loader turns it into a task iterator.
SEC("raw_tp")
int perfhook_scan(struct bpf_iter__task* context) {
  struct task_struct* task = context->task;
  struct perfhook_scope_state* scope = perfhook_get_scope();
  if (!task || !scope) return 0;
  const bool is_tree = scope->checks & PERFHOOK_CHECK_TREE;
  const __u32 process = BPF_CORE_READ(task, tgid);

  if (scope->root_process) {
    if (!is_tree || perfhook_mark_of(process)) return 0;
    if (!perfhook_mark_of(BPF_CORE_READ(task, real_parent, tgid))) return 0;
  } else {
    struct task_struct* reader = (struct task_struct*)bpf_get_current_task();
    const __u32 level = BPF_CORE_READ(reader, thread_pid, level);
    struct upid* tid = perfhook_id_at(BPF_CORE_READ(task, thread_pid), level);
    if (BPF_CORE_READ(tid, nr) != scope->wanted_id) return 0;
    struct upid* pid = perfhook_id_at(BPF_CORE_READ(task, group_leader, thread_pid), level);
    scope->found_process = BPF_CORE_READ(pid, nr);
    scope->root_process = process;
    if (!is_tree) {
      scope->thread = (__u64)task;
      return 0;
    }
  }
  add_to_mark(process, 1);
  scope->marked += 1;
  return 0;
}
