// Reads a grouped counter, for `perfhook run`.

#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

struct {
  __uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
  __type(key, __u32);
  __type(value, __u32);
} minors SEC(".maps");

__u64 reads;
__u64 rises;
__u64 latest;

SEC("perf_event")
int read_member(void* context) {
  const __s64 count = bpf_perf_event_read(&minors, BPF_F_CURRENT_CPU);
  if (count < 0) return 0;
  reads += 1;
  rises += count > latest;
  latest = count;
  return 0;
}

char LICENSE[] SEC("license") = "Dual BSD/GPL";
