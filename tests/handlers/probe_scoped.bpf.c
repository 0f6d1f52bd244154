// Handlers that test their scope themselves. Each counts calls of getppid.

#include <linux/bpf.h>

#include <perfhook/scope.bpf.h>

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
