// Counts calls by stack.

#include <perfhook/kit.bpf.h>
#include <perfhook/stacks.bpf.h>

PERFHOOK_SUMS(hits, struct perfhook_stack_id, __u64, 4096);

SEC("tracepoint")
int on_call(void* context) {
  struct perfhook_stack_id stack = perfhook_stack(context);
  perfhook_add(hits, &stack, 1);
  return 0;
}

char LICENSE[] SEC("license") = "Dual BSD/GPL";
