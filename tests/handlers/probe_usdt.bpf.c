#include "probe_registers.h"

#include <bpf/usdt.bpf.h>

__u64 cookies = 0;

// Adds up the probe's last argument.
SEC("usdt")
int on_usdt(struct pt_regs* registers) {
  long last = 0;
  if (bpf_usdt_arg(registers, bpf_usdt_arg_cnt(registers) - 1, &last) != 0) return 0;
  __sync_fetch_and_add(&cookies, bpf_usdt_cookie(registers));
  return count(last);
}
