// Handlers that know nothing of perfhook.

#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

struct place {
  char comm[16];
  __u32 slot;
};

struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, __u64);
} hits SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_PERCPU_HASH);
  __uint(max_entries, ROOM);
  __type(key, struct place);
  __type(value, __u64);
} by_name SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
  __uint(key_size, sizeof(__u32));
  __uint(value_size, sizeof(__u32));
} firsts SEC(".maps");

const volatile __u64 amount = 1;
__u64 runs = 0;

static __always_inline int count(void* context) {
  const __u32 zero = 0;
  const __u64 none = 0;
  struct place place = {};
  bpf_get_current_comm(place.comm, sizeof place.comm);
  bpf_map_update_elem(&by_name, &place, &none, BPF_NOEXIST);
  __u64* own = bpf_map_lookup_elem(&by_name, &place);
  __u64* all = bpf_map_lookup_elem(&hits, &zero);
  if (!own || !all) return 0;
  *own += amount;
  *all += amount;
  if (++runs == 1) bpf_perf_event_output(context, &firsts, BPF_F_CURRENT_CPU, &place, sizeof place);
  return 0;
}

SEC("perf_event") int on_overflow(void* context) { return count(context); }
SEC("tracepoint") int on_tracepoint(void* context) { return count(context); }
SEC("raw_tp") int on_raw_tracepoint(void* context) { return count(context); }
SEC("uprobe") int on_probe(void* context) { return count(context); }

char LICENSE[] SEC("license") = "Dual BSD/GPL";
