#include <perfhook/stacks.bpf.h>

char LICENSE[] SEC("license") = "Dual BSD/GPL";

struct perfhook_stack_id last_stack = {};

SEC("tracepoint")
int on_tracepoint(void* context) {
  last_stack = perfhook_stack(context);
  return 1;
}

SEC("uprobe")
int on_uprobe(void* context) {
  last_stack = perfhook_stack(context);
  return 0;
}
