// Counts a timer's ticks.

#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

char LICENSE[] SEC("license") = "Dual BSD/GPL";

struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, __u64);
} counts SEC(".maps");

SEC("perf_event")
int on_tick(void* context) {
  const __u32 first = 0;
  __u64* count = bpf_map_lookup_elem(&counts, &first);
  if (count) __sync_fetch_and_add(count, 1);
  return 0;
}
