// Names a kernel address for src/bpf/stacks/kernel_namer.cpp, which runs this.
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

char LICENSE[] SEC("license") = "Dual BSD/GPL";

// "NAME", "NAME [MODULE]", or the address in hexadecimal. Linux allows a name 512 bytes.
char answer[640] = {};

SEC("raw_tp")
int perfhook_name(struct bpf_raw_tracepoint_args* context) {
  static const char format[] = "%ps";
  __u64 address = context->args[0];
  return bpf_snprintf(answer, sizeof answer, format, &address, sizeof address) > 0;
}
