// struct pt_regs under the kernel's own names, as a generated vmlinux.h would give it.
#pragma once

#include <linux/bpf.h>
#include <stdbool.h>

#define __VMLINUX_H__  // NOLINT(bugprone-reserved-identifier): bpf_tracing.h picks names by it

#if defined(__TARGET_ARCH_arm64)
struct user_pt_regs {
  __u64 regs[31], sp, pc, pstate;
};
struct pt_regs {
  struct user_pt_regs user_regs;
  __u64 orig_x0;
};
#else
struct pt_regs {
  unsigned long r15, r14, r13, r12, bp, bx, r11, r10, r9, r8, ax, cx, dx, si, di, orig_ax;
  unsigned long ip, cs, flags, sp, ss;
};
#endif

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_tracing.h>

char LICENSE[] SEC("license") = "Dual BSD/GPL";

__u64 hits = 0;
__u64 sum = 0;

static __always_inline int count(__u64 value) {
  __sync_fetch_and_add(&hits, 1);
  // clang turns an atomic add of 0 into an atomic or, which Linux 5.10 lacks.
  if (value) __sync_fetch_and_add(&sum, value);
  return 0;
}
