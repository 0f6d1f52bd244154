// What call_gate.bpf.c and src/bpf/uprobe/call_gate.cpp both read.
#pragma once

// The handlers that the gate calls.
enum {
  PERFHOOK_ON_CALL,
  // A probed function has ended by jumping to another, so one return will end both calls.
  PERFHOOK_ON_TAIL_CALL,
  PERFHOOK_AT_RETURN,
  // From the kernel's return probe, when the return address has left the stack.
  PERFHOOK_AFTER_RETURN,
  PERFHOOK_CALL_HANDLERS,
};

// So many calls can be under way before the oldest may be forgotten.
#define PERFHOOK_MOST_OPEN_CALLS 32768
#define PERFHOOK_MOST_TAIL_CALLS 8
