// The record that the handler sends and the tool reads.
#pragma once

#include <linux/types.h>

struct opened {
  __s32 result;  // A descriptor, or a negative errno.
  char comm[16];
  char path[236];
};
