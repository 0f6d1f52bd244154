// Handlers that test their scope themselves. Each counts calls of getppid.

#include <linux/bpf.h>

#include <perfhook/scope.bpf.h>
#include <perfhook/sums.bpf.h>

char LICENSE[] SEC("license") = "Dual BSD/GPL";

const volatile __u64 getppid_number = 0;
__u64 hits = 0;

PERFHOOK_SCOPED("tracepoint", on_record, void* context) { perfhook_atomic_add(&hits, 1); }

PERFHOOK_SCOPED("kprobe", on_entry, void* context) { perfhook_atomic_add(&hits, 1); }

PERFHOOK_SCOPED("raw_tp", on_raw, struct bpf_raw_tracepoint_args* context) {
  if (context->args[1] == getppid_number) perfhook_atomic_add(&hits, 1);
}

PERFHOOK_SCOPED("tp_btf/sys_enter", on_typed, __u64* arguments) {
  if (arguments[1] == getppid_number) perfhook_atomic_add(&hits, 1);
}

// Takes five keys in turn.
PERFHOOK_SUMS(turns, __u64, __u64, 16);
PERFHOOK_SCOPED("tracepoint", on_turn, void* context) {
  const __u64 key = hits++ % 5;
  perfhook_add(turns, &key, 1);
}
