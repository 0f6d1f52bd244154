// One of each kind of map, variable and type. Tests run the handlers with BPF_PROG_TEST_RUN.
#include <linux/bpf.h>
#include <stdbool.h>

#include <bpf/bpf_helpers.h>

#include "shapes.h"

char LICENSE[] SEC("license") = "Dual BSD/GPL";

struct everything {
  __s8 small;
  bool flag;
  int signed_bits : 3;
  unsigned unsigned_bits : 9;
  enum mood mood;
  char name[6];
  __u16 grid[2][2];
  union {
    __u32 whole;
    __u8 parts[4];
  };
  void* address;
  double ratio;
  unsigned __int128 huge;
  __int128 negative;
};

#define MAP(name, kind, key_type, value_type, entries) \
  struct {                                             \
    __uint(type, BPF_MAP_TYPE_##kind);                 \
    __type(key, key_type);                             \
    __type(value, value_type);                         \
    __uint(max_entries, entries);                      \
  } name SEC(".maps")

MAP(hash, HASH, __u32, __u64, 4);
MAP(lru, LRU_HASH, __u32, __u64, 1024);
MAP(array, ARRAY, __u32, __u64, 4);
MAP(cpu_hash, PERCPU_HASH, __u32, struct triple, 4);
MAP(cpu_lru, LRU_PERCPU_HASH, __u32, __u64, 1024);
MAP(cpu_array, PERCPU_ARRAY, __u32, __u32, 2);
MAP(cpu_moods, PERCPU_ARRAY, __u32, enum mood, 2);
MAP(padded, HASH, struct padded_key, __u64, 4);
MAP(names, HASH, struct name_key, __u64, 4);
MAP(vast, ARRAY, __u32, char[1 << 16], 1);

struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __uint(key_size, 16);
  __uint(value_size, 2);
  __uint(max_entries, 4);
} untyped SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
  __uint(key_size, 4);
  __uint(value_size, 8);
  __uint(max_entries, 1);
} untyped_cpus SEC(".maps");

const volatile __u8 step = 1;
const volatile __s16 offset = 0;
const volatile bool verbose = false;
const volatile enum mood wanted = calm;
const volatile char label[4] = "";
const volatile __u32 ports[3] = {};
const volatile struct triple limits = {};
const __u32 folded = 7;

__u64 total;
struct everything sample = {-5,
                            true,
                            -3,
                            300,
                            broken,
                            "ab\0cd",
                            {{1, 2}, {3, 4}},
                            {0x01020304},
                            (void*)0xbeef,
                            0.25,
                            (unsigned __int128)1 << 100,
                            -((__int128)1 << 64)};

SEC("raw_tp")
int add_here(struct bpf_raw_tracepoint_args* context) {
  const __u32 amount = context->args[0];
  __u32 key = 1;
  struct triple value = {amount, 2 * amount, step};
  struct padded_key odd;
  __builtin_memset(&odd, 0, sizeof odd);
  odd.kind = 1;
  odd.id = 2;

  total += amount * step;
  bpf_map_update_elem(&cpu_hash, &key, &value, BPF_ANY);
  bpf_map_update_elem(&cpu_array, &key, &amount, BPF_ANY);
  bpf_map_update_elem(&padded, &odd, &total, BPF_ANY);
  return 0;
}

SEC("perf_event")
int on_overflow(void* context) { return 0; }

SEC("?raw_tp")
int unchecked(void* context) {
  __u32 key = 0;
  __u64* count = bpf_map_lookup_elem(&hash, &key);
  *count += 1;
  return 0;
}

SEC("?raw_tp")
int futuristic(void* context) { return ((long (*)(void))9999)(); }
