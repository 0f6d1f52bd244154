// Stands between a hook and a handler, and lets through the hits that are in scope.
//
// The context is only passed on, so the loader gives a gate whatever type its handler has.

#include "built_in/scope/scope.bpf.h"

char LICENSE[] SEC("license") = "Dual BSD/GPL";

const volatile __u32 checks = 0;
// What the kernel is told where the handler does not run, or has no say.
const volatile int verdict = 0;
// For perfhook_usdt: the site's argument layout, and where the context has the program counter.
const volatile __u32 usdt_layout = 0;
const volatile __u32 ip_offset = 0;

volatile __u32 is_open = 0;
__u64 unplaced_sites = 0;

struct {
  __uint(type, BPF_MAP_TYPE_PROG_ARRAY);
  __uint(max_entries, 1);
  __uint(key_size, 4);
  __uint(value_size, 4);
} handler SEC(".maps");

// Replaced by the handler's own table from libbpf's usdt.bpf.h.
struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __uint(max_entries, 1);
  __type(key, __u64);
  __type(value, __u32);
} usdt_sites SEC(".maps");

static __always_inline bool admits(void) { return is_open && perfhook_passes(checks); }

SEC("raw_tp")
int perfhook_gate(void* context) {
  if (admits()) bpf_tail_call(context, &handler, 0);
  return verdict;
}

// A tail call replaces only the frame that makes it, so the handler returns to this one's caller.
static __noinline int call_handler(void* context) {
  bpf_tail_call(context, &handler, 0);
  return verdict;
}

// For hooks on which a handler's result would affect others.
SEC("raw_tp")
int perfhook_shield(void* context) {
  if (admits()) call_handler(context);
  return verdict;
}

// Without cookies, usdt.bpf.h finds a site's layout by the site's address. That differs in every
// process, so it is entered here, when the process gets there.
SEC("raw_tp")
int perfhook_usdt(void* context) {
  if (!admits()) return verdict;
  __u64 address = 0;
  bpf_probe_read_kernel(&address, sizeof address, context + ip_offset);
  const __u32 layout = usdt_layout;
  const __u32* known = bpf_map_lookup_elem(&usdt_sites, &address);
  if ((known && *known == layout) ||
      !bpf_map_update_elem(&usdt_sites, &address, &layout, BPF_ANY)) {
    bpf_tail_call(context, &handler, 0);
  }
  __sync_fetch_and_add(&unplaced_sites, 1);
  return verdict;
}
