// Sends a record for each openat call. It does not filter: the attachment's scope does.

#include <perfhook/kit.bpf.h>

#include "opened.h"

char LICENSE[] SEC("license") = "Dual BSD/GPL";

PERFHOOK_TABLE(paths, __u32, __u64, 16384);
PERFHOOK_RING(opens, struct opened, 1 << 20);

struct system_call {
  __u64 header[2];
  __u64 values[2];  // The first arguments on entry; the result on return.
};

// The path's page may not be in memory until the call has read it, so only its address is kept.
SEC("tracepoint")
int on_enter(struct system_call* call) {
  const __u32 tid = bpf_get_current_pid_tgid();
  const __u64 path = call->values[1];
  return perfhook_store(paths, &tid, &path);
}

SEC("tracepoint")
int on_return(struct system_call* call) {
  const __u32 tid = bpf_get_current_pid_tgid();
  const __u64* path = bpf_map_lookup_elem(&paths, &tid);
  if (!path) return 0;

  struct opened record = {.result = call->values[0]};
  bpf_get_current_comm(record.comm, sizeof record.comm);
  bpf_probe_read_user_str(record.path, sizeof record.path, (const void*)*path);
  bpf_map_delete_elem(&paths, &tid);
  return perfhook_send(opens, &record);
}
