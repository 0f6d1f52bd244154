#include <linux/bpf.h>
#include <linux/bpf_perf_event.h>

#include <bpf/bpf_helpers.h>

// The range in which touch_pages() faults.
#define TOUCH_BASE 0x2000000000ULL
#define TOUCH_END 0x3000000000ULL

char LICENSE[] SEC("license") = "Dual BSD/GPL";

__u64 first_runs;
__u64 second_runs;
__u64 touches;

struct {
  __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, __u64);
} touches_by_cpu SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
  __uint(key_size, sizeof(__u32));
  __uint(value_size, sizeof(__u32));
} counters SEC(".maps");

struct tally {
  __u64 periods;
  __u64 member;
  __u64 failed_reads;
};

struct {
  __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, struct tally);
} tallies SEC(".maps");

SEC("perf_event")
int on_first(struct bpf_perf_event_data* context) {
  __sync_fetch_and_add(&first_runs, 1);
  return 0;
}

SEC("perf_event")
int on_second(struct bpf_perf_event_data* context) {
  __sync_fetch_and_add(&second_runs, 1);
  return 0;
}

SEC("perf_event")
int on_touch(struct bpf_perf_event_data* context) {
  const __u32 zero = 0;
  __u64* here = bpf_map_lookup_elem(&touches_by_cpu, &zero);
  if (!here || context->addr < TOUCH_BASE || context->addr >= TOUCH_END) return 0;
  *here += 1;
  __sync_fetch_and_add(&touches, 1);
  return 0;
}

SEC("perf_event")
int read_member(struct bpf_perf_event_data* context) {
  const __u32 zero = 0;
  struct tally* tally = bpf_map_lookup_elem(&tallies, &zero);
  if (!tally) return 0;
  const __s64 value = bpf_perf_event_read(&counters, BPF_F_CURRENT_CPU);
  if (value < 0) {
    tally->failed_reads += 1;
    return 0;
  }
  tally->periods += context->sample_period;
  tally->member = value;
  return 0;
}

SEC("raw_tracepoint")
int not_for_overflows(void* context) { return 0; }
