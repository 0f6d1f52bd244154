// usage: thread_starts THREADS
// Keeps so many idle threads, and prints "ready". For each line of its input it then starts and
// joins threads in batches, and prints the microseconds for each thread in the median batch: on the
// clock, and of the process's CPU time.

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum { BATCHES = 21, BATCH_SIZE = 50 };

static void* stay(void* unused) {
  for (;;) pause();
  return unused;
}

static void* leave(void* unused) { return unused; }

static double microseconds(clockid_t clock) {
  struct timespec now;
  clock_gettime(clock, &now);
  return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

static int compare(const void* a, const void* b) {
  return (*(const double*)a > *(const double*)b) - (*(const double*)a < *(const double*)b);
}

static double median(double* values) {
  qsort(values, BATCHES, sizeof *values, compare);
  return values[BATCHES / 2];
}

static pthread_t start(void* (*work)(void*)) {
  pthread_attr_t small;
  pthread_attr_init(&small);
  pthread_attr_setstacksize(&small, 256 << 10);
  pthread_t thread;
  if (pthread_create(&thread, &small, work, NULL) != 0) abort();
  return thread;
}

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  for (long i = strtol(argv[1], NULL, 10); i > 1; --i) start(stay);
  puts("ready");
  while (fflush(stdout) == 0 && getchar() != EOF) {
    double wall[BATCHES];
    double cpu[BATCHES];
    for (int batch = 0; batch < BATCHES; ++batch) {
      const double cpu_before = microseconds(CLOCK_PROCESS_CPUTIME_ID);
      const double wall_before = microseconds(CLOCK_MONOTONIC);
      for (int i = 0; i < BATCH_SIZE; ++i) pthread_join(start(leave), NULL);
      wall[batch] = (microseconds(CLOCK_MONOTONIC) - wall_before) / BATCH_SIZE;
      cpu[batch] = (microseconds(CLOCK_PROCESS_CPUTIME_ID) - cpu_before) / BATCH_SIZE;
    }
    printf("%.2f %.2f\n", median(wall), median(cpu));
  }
  return 0;
}
