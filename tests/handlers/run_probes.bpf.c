// Handlers that name their hooks in their sections, and both kinds of ring, for `perfhook run`.

#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

struct call {
  __u64 number;
  char comm[16];
};

struct {
  __uint(type, BPF_MAP_TYPE_RINGBUF);
  __uint(max_entries, 1 << 18);
} ring SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
  __type(key, __u32);
  __type(value, __u32);
} buffer SEC(".maps");

const struct call* unused_call;
const volatile enum { NOWHERE, RING, BUFFER } send_to = NOWHERE;
__u64 calls, renames, typed_renames, probe_hits, optional_hits;

SEC("tracepoint/syscalls/sys_enter_getppid")
int on_call(void* context) {
  struct call call = {.number = calls};
  __sync_fetch_and_add(&calls, 1);
  bpf_get_current_comm(call.comm, sizeof call.comm);
  if (send_to == RING) bpf_ringbuf_output(&ring, &call, sizeof call, 0);
  if (send_to == BUFFER) {
    bpf_perf_event_output(context, &buffer, BPF_F_CURRENT_CPU, &call, sizeof call);
  }
  return 0;
}

SEC("raw_tp/task_rename")
int on_rename(void* context) {
  __sync_fetch_and_add(&renames, 1);
  return 0;
}

SEC("tp_btf/task_rename")
int on_typed_rename(void* context) {
  __sync_fetch_and_add(&typed_renames, 1);
  return 0;
}

SEC("kprobe")
int on_probe(void* context) {
  __sync_fetch_and_add(&probe_hits, 1);
  return 0;
}

SEC("?tracepoint/syscalls/sys_enter_getppid")
int optional(void* context) {
  __sync_fetch_and_add(&optional_hits, 1);
  return 0;
}

char LICENSE[] SEC("license") = "Dual BSD/GPL";
