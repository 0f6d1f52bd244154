// What task_key.bpf.h and src/measure both read.
#pragma once

#include <linux/types.h>

// Each is 1 << its bpf::TaskField.
#define PERFHOOK_BY_PID 1U
#define PERFHOOK_BY_TID 2U
#define PERFHOOK_BY_CPU 4U
#define PERFHOOK_BY_COMM 8U
#define PERFHOOK_BY_CGROUP 16U

// It has no padding, and a field that was not asked for is 0.
struct perfhook_task_key {
  __u64 cgroup;
  __u32 pid;
  __u32 tid;
  __u64 cpu;
  char comm[16];
};

struct perfhook_removed_cgroup {
  __u64 parent;
  char name[256];
};
