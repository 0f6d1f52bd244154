// usage: measure FILE COMMAND...
// Appends a line to FILE: the command's milliseconds on the clock, its milliseconds of CPU, and its
// peak MB. The last two cover the descendants that were waited for.

#include <spawn.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "stopwatch.h"

extern char** environ;

static double milliseconds_in(struct timeval time) {
  return (double)time.tv_sec * 1e3 + (double)time.tv_usec / 1e3;
}

int main(int argc, char** argv) {
  pid_t child = 0;
  int status = 0;
  struct rusage used;
  const double start = now_ms();
  if (argc < 3 || posix_spawnp(&child, argv[2], NULL, NULL, argv + 2, environ) != 0 ||
      wait4(child, &status, 0, &used) != child || status != 0) {
    fprintf(stderr, "measure: %s failed\n", argc < 3 ? "nothing" : argv[2]);
    return 1;
  }
  const double elapsed = now_ms() - start;
  FILE* file = fopen(argv[1], "a");
  if (!file) return 1;
  fprintf(file, "%f %f %f\n", elapsed,
          milliseconds_in(used.ru_utime) + milliseconds_in(used.ru_stime),
          (double)used.ru_maxrss * 1024 / 1e6);
  return fclose(file) != 0;
}
