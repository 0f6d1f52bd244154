// Preloaded, it plays a hypervisor whose hardware events open and count nothing.

#define _GNU_SOURCE  // NOLINT(*-reserved-identifier,cert-dcl*,*-identifier-naming)
#include <dlfcn.h>
#include <linux/perf_event.h>
#include <stdarg.h>
#include <string.h>
#include <sys/syscall.h>

long syscall(long number, ...) {
  va_list given;
  va_start(given, number);
  void* first = va_arg(given, void*);
  long rest[5];
  for (int i = 0; i < 5; ++i) rest[i] = va_arg(given, long);
  va_end(given);

  struct perf_event_attr* attr = first;
  if (number == SYS_perf_event_open && attr->type == PERF_TYPE_HARDWARE) {
    attr->type = PERF_TYPE_SOFTWARE;
    attr->config = PERF_COUNT_SW_DUMMY;
  }
  long (*real)(long, ...) = NULL;
  const void* found = dlsym(RTLD_NEXT, "syscall");
  memcpy(&real, &found, sizeof real);
  return real(number, first, rest[0], rest[1], rest[2], rest[3], rest[4]);
}
