#pragma once

#include <time.h>  // NOLINT(modernize-deprecated-headers): this is also C

static inline double now_ms(void) {  // NOLINT(modernize-redundant-void-arg)
  struct timespec time = {0, 0};
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec * 1e3 + (double)time.tv_nsec / 1e6;
}
