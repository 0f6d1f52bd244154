#include "probe_registers.h"

SEC("ksyscall/getpgid")
int BPF_KSYSCALL(on_getpgid, int pid) { return count(pid); }

SEC("?fentry/find_task_by_vpid")
int on_fentry(__u64* arguments) { return count((__u32)arguments[0]); }

SEC("?fexit/find_task_by_vpid")
int on_fexit(__u64* arguments) { return count((__u32)arguments[0]); }
