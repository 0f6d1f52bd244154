// calls timed FILE     make 500,000 getppid calls, and append the nanoseconds of one to FILE
// calls distinct N     make N getpgid calls, each with another argument

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "stopwatch.h"

// Whatever else the machine does can only slow a batch down, so the fastest is the truest.
static double time_one_call(void) {
  enum { batches = 250, batch = 2000 };
  double least = 1e9;
  for (int round = 0; round < batches; ++round) {
    const double start = now_ms();
    for (int i = 0; i < batch; ++i) syscall(SYS_getppid);
    const double taken = now_ms() - start;
    if (taken < least) least = taken;
  }
  return least * 1e6 / batch;
}

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  if (strcmp(argv[1], "distinct") == 0) {
    for (long i = strtol(argv[2], NULL, 10); i > 0; --i) syscall(SYS_getpgid, -i);
    return 0;
  }
  FILE* file = fopen(argv[2], "a");
  if (!file) return 1;
  fprintf(file, "%f\n", time_one_call());
  return fclose(file) != 0;
}
