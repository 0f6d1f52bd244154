// A map whose value nests one level deeper than perfhook decodes.

#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a type
#define IN_1(type) \
  struct {         \
    type inner;    \
  }
// NOLINTEND(bugprone-macro-parentheses)
#define IN_4(type) IN_1(IN_1(IN_1(IN_1(type))))
#define IN_16(type) IN_4(IN_4(IN_4(IN_4(type))))

struct too_deep {
  IN_16(IN_16(int)) inner;
};

struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, struct too_deep);
} nested SEC(".maps");

SEC("tracepoint/syscalls/sys_enter_getppid")
int on_call(void* context) { return 0; }

char LICENSE[] SEC("license") = "Dual BSD/GPL";
