// Counts the hits of any hook by key. There is a handler for each type of program.

#include "built_in/measure/hit_key.bpf.h"

#include <bpf/usdt.bpf.h>
#include <perfhook/scope.bpf.h>
#include <perfhook/sums.bpf.h>

#ifdef PERFHOOK_KEY_HAS_STACK
#include <perfhook/stacks.bpf.h>
#define LONG_KEY_WORDS PERFHOOK_STACK_KEY_WORDS
const volatile __u32 perfhook_stack_place = 0;
#define PUT_STACK(key, context) \
  (*(struct perfhook_stack_id*)&(key).as_long.words[perfhook_stack_place] = perfhook_stack(context))
#else
#define LONG_KEY_WORDS PERFHOOK_LONG_KEY_WORDS
#define PUT_STACK(key, context)
#endif

char LICENSE[] SEC("license") = "Dual BSD/GPL";

const volatile __u32 key_words = PERFHOOK_SHORT_KEY_WORDS;

// Hits of which a USDT argument was in a page that is not in memory.
__u64 unreadable_hits = 0;

struct short_key {
  __u64 words[PERFHOOK_SHORT_KEY_WORDS];
};
struct medium_key {
  __u64 words[PERFHOOK_MEDIUM_KEY_WORDS];
};
struct long_key {
  __u64 words[LONG_KEY_WORDS];
};

// The loader gives room to the one in use.
PERFHOOK_SUMS(short_hits, struct short_key, __u64, 1);
PERFHOOK_SUMS(medium_hits, struct medium_key, __u64, 1);
PERFHOOK_SUMS(long_hits, struct long_key, __u64, 1);

union key {
  struct short_key as_short;
  struct medium_key as_medium;
  struct long_key as_long;
};

static __always_inline void start_key(union key* key) {
  key->as_medium = (struct medium_key){};
  if (key_words == LONG_KEY_WORDS) key->as_long = (struct long_key){};
  perfhook_put_task(key->as_long.words);
}

static __always_inline void count_key(const union key* key) {
  if (key_words == PERFHOOK_SHORT_KEY_WORDS) {
    perfhook_add(short_hits, &key->as_short, 1);
  } else if (key_words == PERFHOOK_MEDIUM_KEY_WORDS) {
    perfhook_add(medium_hits, &key->as_medium, 1);
  } else {
    perfhook_add(long_hits, &key->as_long, 1);
  }
}

static __always_inline void count_hit(void* context) {
  union key key;
  start_key(&key);
  perfhook_put_parts(key.as_long.words, context, 0);
  PUT_STACK(key, context);
  count_key(&key);
}

SEC("perf_event")
int count_overflow(void* context) {
  union key key;
  start_key(&key);
  PUT_STACK(key, (struct bpf_perf_event_data*)context);
  count_key(&key);
  return 0;
}

// A tracepoint's hit is so cheap that the call from a gate would add a fifth to it.
PERFHOOK_SCOPED("tracepoint", count_record, void* context) { count_hit(context); }
PERFHOOK_SCOPED("raw_tp", count_raw, void* context) { count_hit(context); }

SEC("kprobe")
int count_probe(void* context) {
  count_hit(context);
  return 0;
}

SEC("usdt")
int count_usdt(struct pt_regs* registers) {
  union key key;
  start_key(&key);
  for (int part = 0; part < PERFHOOK_MOST_PARTS && part < perfhook_parts; ++part) {
    long argument = 0;
    if (bpf_usdt_arg(registers, perfhook_part_origin[part], &argument) != 0) {
      perfhook_atomic_add(&unreadable_hits, 1);
      return 0;
    }
    key.as_long.words[perfhook_part_word[part]] = argument;
  }
  PUT_STACK(key, registers);
  count_key(&key);
  return 0;
}
