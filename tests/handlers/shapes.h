// The types that shapes.bpf.c shares with its tests.
#pragma once

#include <linux/types.h>

enum mood { calm, busy = 5, broken = -1 };

struct padded_key {
  __u8 kind;
  __u64 id;
};

struct name_key {
  char text[8];
};

// Twelve bytes, so that the kernel pads each CPU's copy.
struct triple {
  __u32 a, b, c;
};

struct traffic {
  __u64 calls, bytes;
  __s64 balance;
};
