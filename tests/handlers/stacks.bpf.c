// Counts hits by stack, from each kind of hook.

#include <perfhook/kit.bpf.h>
#include <perfhook/stacks.bpf.h>

char LICENSE[] SEC("license") = "Dual BSD/GPL";

PERFHOOK_SUMS(hits, struct perfhook_stack_id, __u64, 16384);

#define COUNT_BY_STACK(section, name)                               \
  SEC(section) int name(void* context) {                            \
    const struct perfhook_stack_id stack = perfhook_stack(context); \
    perfhook_add(hits, &stack, 1);                                  \
    return 0;                                                       \
  }

COUNT_BY_STACK("perf_event", on_overflow)
COUNT_BY_STACK("tracepoint", on_tracepoint)
COUNT_BY_STACK("raw_tp", on_raw_tracepoint)
COUNT_BY_STACK("kprobe", on_probe)
