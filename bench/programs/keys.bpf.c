// A hash for the snapshot benchmark to fill and read.

#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __uint(max_entries, 1000000);
  __type(key, __u64);
  __type(value, __u64);
} counts SEC(".maps");
