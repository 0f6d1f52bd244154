// The key of a hit: what describes the running task, and values from the hook's context.
// bpf::detail::HitKeys sets the constants, so the verifier drops all that was not asked for.
#pragma once

#include "built_in/measure/hit_key.h"
#include "built_in/measure/task_key.bpf.h"

#include <asm/ptrace.h>

// A bit for each word of perfhook_task_key that is in use.
const volatile __u32 perfhook_task_words = 0;

const volatile __u32 perfhook_parts = 0;
const volatile __u32 perfhook_part_flags[PERFHOOK_MOST_PARTS] = {};
// An offset in the context, or the number of a USDT argument.
const volatile __u32 perfhook_part_origin[PERFHOOK_MOST_PARTS] = {};
const volatile __u32 perfhook_part_bytes[PERFHOOK_MOST_PARTS] = {};
const volatile __u32 perfhook_part_word[PERFHOOK_MOST_PARTS] = {};

// Each of these takes a zeroed key.
static __always_inline void perfhook_put_task(__u64* key) {
  if (!perfhook_task_words) return;
  union {
    struct perfhook_task_key fields;
    __u64 words[sizeof(struct perfhook_task_key) / sizeof(__u64)];
  } task = {};
  perfhook_fill_task_key(&task.fields);
#pragma unroll
  for (__u32 i = 0; i < sizeof task / sizeof(__u64); ++i) {
    if (perfhook_task_words & (1U << i)) *key++ = task.words[i];
  }
}

// The verifier lets a program load from its context only at offsets fixed when it was compiled.
static __always_inline void perfhook_put_part(__u64* key, void* context, const int part) {
  const __u32 flags = perfhook_part_flags[part];
  __u64* place = key + perfhook_part_word[part];
  __u64 bytes = perfhook_part_bytes[part];
  void* data = context + perfhook_part_origin[part];
  if (flags & PERFHOOK_PART_LOCATED) {
    __u32 location = 0;
    bpf_probe_read_kernel(&location, sizeof location, data);
    data = (flags & PERFHOOK_PART_RELATIVE ? data + sizeof location : context) + (__u16)location;
    if (!(flags & PERFHOOK_PART_TEXT)) {
      __u64 length = location >> 16;
      *place++ = length;
      asm volatile("" : "+r"(length));  // The verifier must see the bound on the value it limits.
      if (length < bytes) bytes = length;
    }
  }
  if (flags & PERFHOOK_PART_TEXT) {
    bpf_probe_read_kernel_str(place, bytes, data);
  } else {
    bpf_probe_read_kernel(place, bytes, data);
  }
}

// `moment` is PERFHOOK_PART_RESULT for the parts that have that flag, and 0 for the others.
static __always_inline void perfhook_put_parts(__u64* key, void* context, const __u32 moment) {
#pragma unroll
  for (int part = 0; part < PERFHOOK_MOST_PARTS; ++part) {
    if (part >= perfhook_parts) return;
    if ((perfhook_part_flags[part] & PERFHOOK_PART_RESULT) == moment) {
      perfhook_put_part(key, context, part);
    }
  }
}
