// Stores what each kind of relocation against the kernel's types comes to.

#include <linux/bpf.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

char LICENSE[] SEC("license") = "Dual BSD/GPL";

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct sched_entity {
  __u64 vruntime;
};

struct task_struct {
  struct sched_entity se;
  unsigned in_execve : 1;
  char comm[16];
  int no_such_field;
};

// Its fields lie in a struct without a name.
struct mm_struct___flavour {
  unsigned long start_stack;
};
#pragma clang attribute pop

enum pid_type { PIDTYPE_SID };
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

__u64 answers[8] = {};

SEC("raw_tp")
int answer(void* context) {
  const struct task_struct* task = context;
  const struct mm_struct___flavour* memory = context;
  answers[0] = __builtin_preserve_field_info(task->se.vruntime, BPF_FIELD_BYTE_OFFSET);
  answers[1] = __builtin_preserve_field_info(task->comm[3], BPF_FIELD_BYTE_OFFSET);
  answers[2] = __builtin_preserve_field_info(task->in_execve, BPF_FIELD_LSHIFT_U64);
  answers[3] = __builtin_preserve_field_info(memory->start_stack, BPF_FIELD_BYTE_OFFSET);
  answers[4] = bpf_core_type_size(struct task_struct);
  answers[5] = bpf_core_enum_value(enum pid_type, PIDTYPE_SID);
  answers[6] = bpf_core_field_exists(task->no_such_field);
#ifdef WITH_TYPE_ID
  answers[7] = bpf_core_type_id_kernel(struct task_struct);
#endif
  return 0;
}
