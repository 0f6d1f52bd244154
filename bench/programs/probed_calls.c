// probed_calls BATCH FILE   call probed_function() 20,000 times in batches of that size, and append
//                           the nanoseconds of one call to FILE
// probed_calls              call it once, say so, and wait for the end of the input

#include <stdio.h>
#include <stdlib.h>

#include "stopwatch.h"

// Most functions start by pushing a register, which the kernel emulates. It is kept here as a frame
// pointer.
__attribute__((noinline)) long probed_function(long number) {
  __asm__ volatile("" : "+r"(number) : "r"(__builtin_frame_address(0)));
  return number + 1;
}

// Whatever else the machine does can only slow a batch down, so the fastest is the truest.
static double time_one_call(long batch) {
  double least = 1e9;
  for (long done = 0; done < 20000; done += batch) {
    const double start = now_ms();
    for (long i = 0; i < batch;) i = probed_function(i);
    const double taken = now_ms() - start;
    if (taken < least) least = taken;
  }
  return least * 1e6 / (double)batch;
}

int main(int argc, char** argv) {
  if (argc == 1) {
    printf("called %ld\n", probed_function(0));
    fflush(stdout);
    while (getchar() != EOF) continue;
    return 0;
  }
  if (argc != 3) return 2;
  FILE* file = fopen(argv[2], "a");
  if (!file) return 1;
  fprintf(file, "%f\n", time_one_call(strtol(argv[1], NULL, 10)));
  return fclose(file) != 0;
}
