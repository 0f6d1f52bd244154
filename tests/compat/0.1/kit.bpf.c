// Every declaration and call of the kit.

#include <perfhook/counter.bpf.h>
#include <perfhook/histograms.bpf.h>
#include <perfhook/kit.bpf.h>
#include <perfhook/ring.bpf.h>
#include <perfhook/sums.bpf.h>
#include <perfhook/table.bpf.h>

struct work {
  __u64 calls, bytes;
};

struct tick {
  __u64 number;
};

PERFHOOK_SUMS(hits, __u32, __u64, 16);
PERFHOOK_SUMS(works, __u32, struct work, 16);
PERFHOOK_HISTOGRAMS(numbers, __u32, 4);
PERFHOOK_TABLE(latest, __u32, __u64, 16);
PERFHOOK_RING(ticks, struct tick, 1 << 16);
PERFHOOK_COUNTER(faults);
PERFHOOK_SUMS(rises, __u32, __u64, 16);

SEC("tracepoint/syscalls/sys_enter_getppid")
int on_call(void* context) {
  const __u32 zero = 0, one = 1;
  __u64* calls = perfhook_entry(latest, &zero);
  if (!calls) return 0;
  const struct tick tick = {++*calls};
  perfhook_store(latest, &one, &tick.number);
  perfhook_add(hits, &zero, 1);
  perfhook_add(works, &zero, {.calls = 1, .bytes = 3});
  perfhook_record(numbers, &zero, tick.number);
  if (tick.number == 1) perfhook_send(ticks, &tick);
  if (tick.number != 2) return 0;
  struct tick* room = perfhook_reserve(ticks);
  if (!room) return 0;
  *room = tick;
  bpf_ringbuf_submit(room, 0);
  return 0;
}

SEC("perf_event")
int on_overflow(void* context) {
  const __u32 zero = 0;
  __u64 count = 0;
  if (perfhook_read(faults, &count)) perfhook_add(rises, &zero, perfhook_increase(faults));
  return 0;
}

char LICENSE[] SEC("license") = "Dual BSD/GPL";
