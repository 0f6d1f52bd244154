// One of each of the kit's declarations, for `perfhook run`.

#include <perfhook/kit.bpf.h>

struct tick {
  __u64 number;
};

PERFHOOK_SUMS(by_remainder, __u32, __u64, 16);
PERFHOOK_HISTOGRAMS(numbers, __u32, 4);
PERFHOOK_RING(ticks, struct tick, 1 << 16);

__u64 calls;

SEC("tracepoint/syscalls/sys_enter_getppid")
int on_call(void* context) {
  const struct tick tick = {++calls};
  const __u32 remainder = tick.number % 4;
  const __u32 zero = 0;
  perfhook_add(by_remainder, &remainder, 1);
  perfhook_record(numbers, &zero, tick.number);
  if (tick.number <= 2) perfhook_send(ticks, &tick);
  return 0;
}

char LICENSE[] SEC("license") = "Dual BSD/GPL";
