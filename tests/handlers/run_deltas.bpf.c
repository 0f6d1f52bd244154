// Maps that hold something before the first hit, and one that loses its keys.

#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

char LICENSE[] SEC("license") = "Dual BSD/GPL";

__u64 calls = 1000;
__u64 idle;

struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __uint(max_entries, 4);
  __type(key, __u32);
  __type(value, __u64);
} kept SEC(".maps"), pruned SEC(".maps");

static __noinline void prune(void* map) {
  const __u32 key = 0;
  bpf_map_delete_elem(map, &key);
}

SEC("tracepoint/syscalls/sys_enter_getppid")
int on_call(void* context) {
  const __u32 key = 0;
  const __u64 now = calls += 1;
  bpf_map_update_elem(&kept, &key, &now, BPF_ANY);
  bpf_map_update_elem(&pruned, &key, &now, BPF_ANY);
  if (now % 10 == 0) prune(&pruned);
  return 0;
}
