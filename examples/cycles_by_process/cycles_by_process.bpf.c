// Credits each overflow's period to the process that was running.

#include <linux/bpf.h>
#include <linux/bpf_perf_event.h>

#include <bpf/bpf_helpers.h>

char LICENSE[] SEC("license") = "Dual BSD/GPL";

struct process {
  __u32 pid;
  char comm[16];
};

struct {
  __uint(type, BPF_MAP_TYPE_PERCPU_HASH);
  __uint(max_entries, 4096);
  __type(key, struct process);
  __type(value, __u64);
} cycles SEC(".maps");

SEC("perf_event")
int on_cycles(struct bpf_perf_event_data* context) {
  struct process running = {.pid = bpf_get_current_pid_tgid() >> 32};
  bpf_get_current_comm(running.comm, sizeof running.comm);

  const __u64 zero = 0;
  bpf_map_update_elem(&cycles, &running, &zero, BPF_NOEXIST);
  __u64* total = bpf_map_lookup_elem(&cycles, &running);
  if (total) *total += context->sample_period;
  return 0;
}
