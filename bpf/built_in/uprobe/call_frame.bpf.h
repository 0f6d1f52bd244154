// What identifies a call of a function from its entry to its return.
#pragma once

#include <asm/ptrace.h>
#include <linux/bpf.h>
#include <stdbool.h>

#include <bpf/bpf_helpers.h>
#include <bpf/bpf_tracing.h>

struct perfhook_call_frame {
  __u64 stack_pointer;
  __u64 process;
};

static __always_inline struct perfhook_call_frame perfhook_call_frame_at(__u64 stack_pointer) {
  return (struct perfhook_call_frame){stack_pointer, bpf_get_current_pid_tgid() >> 32};
}

static __always_inline bool perfhook_is_32_bit(const struct pt_regs* registers) {
#if defined(__TARGET_ARCH_x86)
  return (registers->cs & 0xffff) == 0x23;
#else
  return false;
#endif
}

// For a handler on the kernel's return probe: the stack pointer as it was at the entry.
static __always_inline __u64 perfhook_stack_pointer_before_return(const struct pt_regs* registers) {
#if defined(__TARGET_ARCH_x86)
  return PT_REGS_SP(registers) - (perfhook_is_32_bit(registers) ? 4 : 8);
#else
  return PT_REGS_SP(registers);
#endif
}
