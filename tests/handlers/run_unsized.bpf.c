// Written for a loader of its own, which would size its map and choose among its handlers.

#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

struct {
  __uint(type, BPF_MAP_TYPE_STACK_TRACE);
  __uint(key_size, sizeof(__u32));
} stacks SEC(".maps");

SEC("tracepoint/syscalls/sys_enter_getppid")
int on_call(void* context) {
  bpf_get_stackid(context, &stacks, BPF_F_USER_STACK);
  return 0;
}

SEC("fentry/no_such_function")
int on_absent(void* context) { return 0; }

char LICENSE[] SEC("license") = "Dual BSD/GPL";
