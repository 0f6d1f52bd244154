#include <perfhook/kit.bpf.h>

char LICENSE[] SEC("license") = "Dual BSD/GPL";
PERFHOOK_COUNTER(cycles);
PERFHOOK_COUNTER(instructions);
PERFHOOK_SUMS(work, __u32, __u64[2], 1024);

SEC("perf_event")
int on_tick(void* context) {
  const __u32 cpu = bpf_get_smp_processor_id();
  perfhook_add(work, &cpu, {perfhook_increase(cycles), perfhook_increase(instructions)});
  return 0;
}
