// Moves entries out of a hash for src/bpf/kit/emptier.cpp, which sets the sizes and runs this.
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

char LICENSE[] SEC("license") = "Dual BSD/GPL";

#define KEYS_PER_RUN 32

struct {
  __uint(type, BPF_MAP_TYPE_HASH);
} source SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(map_flags, BPF_F_MMAPABLE);
  __uint(max_entries, KEYS_PER_RUN);
  __uint(key_size, sizeof(__u32));
} keys SEC(".maps"), values SEC(".maps");

// Takes the first args[0] keys, up to one that is absent, and gives the number taken.
SEC("raw_tp")
int take_entries(struct bpf_raw_tracepoint_args* context) {
  __u32 taken = 0;
  for (; taken < KEYS_PER_RUN && taken < context->args[0]; ++taken) {
    const __u32 index = taken;
    const void* key = bpf_map_lookup_elem(&keys, &index);
    const void* value = key ? bpf_map_lookup_elem(&source, key) : 0;
    if (!value) break;
    bpf_map_update_elem(&values, &index, value, BPF_ANY);
    if ((int)bpf_map_delete_elem(&source, key) != 0) break;
  }
  return taken;
}
