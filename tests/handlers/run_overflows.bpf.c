// Overflow handlers for `perfhook run`, and maps of every shape that it prints.

#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

enum mood { CALM, BUSY };

struct name_key {
  char comm[16];
};

struct shapes {
  __u64 largest;
  __s32 negative;
  enum mood mood;
  __u8 low : 3, high : 5;
  struct {
    __u16 pair[2];
  } inner;
};

struct {
  __uint(type, BPF_MAP_TYPE_PERCPU_HASH);
  __uint(max_entries, 64);
  __type(key, struct name_key);
  __type(value, __u64);
} by_name SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(max_entries, 100);
  __type(key, __u32);
  __type(value, struct shapes);
} shaped SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __uint(max_entries, 4);
  __uint(key_size, 2);
  __uint(value_size, 3);
} untyped SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_QUEUE);
  __uint(max_entries, 4);
  __type(value, __u64);
} backlog SEC(".maps");

const volatile __u32 step = 1;
__u64 hits;
__u64 member_hits;

static __always_inline void count_name(const struct name_key* key) {
  const __u64 zero = 0;
  bpf_map_update_elem(&by_name, key, &zero, BPF_NOEXIST);
  __u64* count = bpf_map_lookup_elem(&by_name, key);
  if (count) *count += 1;
}

SEC("perf_event")
int on_overflow(void* context) {
  struct name_key key = {};
  bpf_get_current_comm(key.comm, sizeof key.comm);
  count_name(&key);
  __sync_fetch_and_add(&hits, step);
  return 0;
}

SEC("perf_event")
int on_member(void* context) {
  __sync_fetch_and_add(&member_hits, 1);
  return 0;
}

// However often it runs, it leaves the same content.
SEC("perf_event")
int fill(void* context) {
  const __u32 index = 7;
  struct shapes* shapes = bpf_map_lookup_elem(&shaped, &index);
  if (!shapes) return 0;
  *shapes = (struct shapes){~0ULL, -5, BUSY, 3, 17, {{1, 2}}};
  const __u8 key[2] = {0xab, 0x01};
  const __u8 value[3] = {1, 2, 0xff};
  bpf_map_update_elem(&untyped, key, value, BPF_ANY);

  struct name_key twin = {"twin\0a"};
  if (bpf_map_lookup_elem(&by_name, &twin)) return 0;
  count_name(&twin);
  twin.comm[5] = 'b';
  count_name(&twin);
  return 0;
}

// Never loaded unless asked for: the verifier refuses it.
SEC("perf_event")
int unchecked(void* context) {
  const struct name_key key = {};
  __u64* unchecked_count = bpf_map_lookup_elem(&by_name, &key);
  *unchecked_count = 1;
  return 0;
}

char LICENSE[] SEC("license") = "Dual BSD/GPL";
