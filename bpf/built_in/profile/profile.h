// What profile.bpf.c and src/profile both read.
#pragma once

#include <perfhook/detail/layouts.h>

#define PERFHOOK_MOST_WITH 8

struct perfhook_comm {
  char text[16];
};

struct perfhook_path {
  struct perfhook_stack_id stack;
  struct perfhook_comm comm;
};

struct perfhook_increases {
  __u64 of[PERFHOOK_MOST_WITH];
};

struct perfhook_path_totals {
  __u64 samples;
  __u64 weight;
  struct perfhook_increases with;
};

// What a thread's counters gained in the slices that it has ended since its last sample.
struct perfhook_carried {
  struct perfhook_comm comm;
  struct perfhook_increases with;
};
