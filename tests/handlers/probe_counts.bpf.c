// A handler for each kind of hook. None filters by task.

#include "probe_registers.h"

const volatile __u64 getppid_number = 0;

struct {
  __uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
  __uint(key_size, 4);
  __uint(value_size, 4);
} counters SEC(".maps");

SEC("tracepoint")
int on_record(void* record) { return count(0); }

// A system call's first argument, or its result.
SEC("tracepoint")
int on_syscall_record(__u64* record) { return count(record[2]); }

SEC("tracepoint")
int on_wide_record(__u64* record) { return count(record[100]); }

SEC("tracepoint/sched/sched_switch")
int on_last_switch(__u64* record) {
  const __u64 dead_or_zombie = 0x30;
  return record[4] & dead_or_zombie ? count(0) : 0;
}

SEC("raw_tp")
int on_raw(void* arguments) { return count(0); }

SEC("raw_tp/sys_enter")
int on_raw_getppid(__u64* arguments) { return arguments[1] == getppid_number ? count(0) : 0; }

SEC("tp_btf/sys_enter")
int on_typed_getppid(__u64* arguments) { return arguments[1] == getppid_number ? count(0) : 0; }

// Some kernels take a 1 for a request to remove a uprobe.
SEC("kprobe")
int on_entry(struct pt_regs* registers) { return count(PT_REGS_PARM1(registers)) + 1; }

SEC("kretprobe")
int on_return(struct pt_regs* registers) { return count(PT_REGS_RC(registers)); }

// Adds up where the calls have returned to.
SEC("kretprobe")
int on_return_to_caller(struct pt_regs* registers) {
  __u64 leaf = 0;
  bpf_get_stack(registers, &leaf, sizeof leaf, BPF_F_USER_STACK);
  return count(leaf == PT_REGS_IP(registers) && leaf == PT_REGS_RC(registers));
}

SEC("kretprobe")
int on_return_of_function(struct pt_regs* registers) { return count(bpf_get_func_ip(registers)); }

// A global function, which the verifier can check only by its type.
__noinline int count_apart(__u64 value) { return count(value); }

SEC("kprobe")
int on_cookie(void* registers) { return count_apart(bpf_get_attach_cookie(registers)); }

struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(max_entries, 1024);
  __type(key, __u32);
  __type(value, __u64);
} hits_by_cookie SEC(".maps");

SEC("kprobe")
int on_site(void* registers) {
  const __u32 cookie = bpf_get_attach_cookie(registers);
  __u64* so_far = bpf_map_lookup_elem(&hits_by_cookie, &cookie);
  if (so_far) __sync_fetch_and_add(so_far, 1);
  return 0;
}

SEC("tracepoint")
int on_record_cookie(void* record) { return count(bpf_get_attach_cookie(record)); }

SEC("raw_tp")
int on_raw_cookie(void* arguments) { return count(bpf_get_attach_cookie(arguments)); }

SEC("uprobe.s")
int on_sleepable(void* registers) { return count(0); }

SEC("perf_event")
int on_overflow(void* context) { return count(0); }

// Counts the faults of touch_pages(), and adds 1 for each at which the member could be read.
SEC("perf_event")
int on_touch(char* context) {
#if defined(__TARGET_ARCH_arm64)
  const __u64 address = *(__u64*)(context + sizeof(struct user_pt_regs) + 8);
#else
  const __u64 address = *(__u64*)(context + sizeof(struct pt_regs) + 8);
#endif
  if (address >> 36 != 2) return 0;
  return count((__s64)bpf_perf_event_read(&counters, BPF_F_CURRENT_CPU) > 0);
}
