// Handlers that pass each hit on through a statically filled program array.

#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

char LICENSE[] SEC("license") = "Dual BSD/GPL";

__u64 firsts;
__u64 seconds;

#define STAGES(section, name)                                   \
  SEC(section)                                                  \
  int name##_second(void* context) {                            \
    __sync_fetch_and_add(&seconds, 1);                          \
    return 0;                                                   \
  }                                                             \
  struct {                                                      \
    __uint(type, BPF_MAP_TYPE_PROG_ARRAY);                      \
    __uint(max_entries, 1);                                     \
    __type(key, __u32);                                         \
    __array(values, int(void*));                                \
  } name##s SEC(".maps") = {.values = {(void*)&name##_second}}; \
  SEC(section)                                                  \
  int name##_first(void* context) {                             \
    __sync_fetch_and_add(&firsts, 1);                           \
    bpf_tail_call(context, &name##s, 0);                        \
    return 0;                                                   \
  }

STAGES("tracepoint", record)
STAGES("?uprobe", probe)
