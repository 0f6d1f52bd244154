// unwound ROUTE [PLUGIN]
//
// Waits for a byte of input, and goes to stop_here() by the given route. There it prints its
// thread's id and stops itself three times, with tgkill().

#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define OWN_FRAME __attribute__((noinline, noipa))

static volatile int rounds = 3;
static int* volatile nowhere;

// NOLINTBEGIN(bugprone-signal-handler): the fault comes from a known place, outside libc
OWN_FRAME void stop_here(void) {
  const long thread = syscall(SYS_gettid);
  printf("%ld\n", thread);
  fflush(stdout);
  while (rounds-- > 0) syscall(SYS_tgkill, getpid(), thread, SIGSTOP);
  _exit(0);
}
// NOLINTEND(bugprone-signal-handler)

OWN_FRAME static int compare(const void* a, const void* b) {
  stop_here();
  return a < b;
}

OWN_FRAME static void on_fault(int number) {
  stop_here();
  rounds = number;
}

// It has no frame, and faults in its first instruction.
OWN_FRAME static int read_through(const int* pointer) { return *pointer; }

OWN_FRAME static int descend(int levels) {
  volatile int kept = levels;
  if (levels > 1) return descend(levels - 1) + kept;
  stop_here();
  return kept;
}

OWN_FRAME static void* run_thread(void* result) {
  stop_here();
  return result;
}

// The size and alignment of its frame are known only when it runs.
OWN_FRAME static int realigned(int size) {
  volatile char aligned[64] __attribute__((aligned(64)));
  volatile char sized[size];
  aligned[0] = sized[0] = 1;
  stop_here();
  return aligned[0] + sized[0];
}

// As generated code: with a frame pointer, and without unwind information.
void undescribed(void (*callback)(void));
__asm__(
    ".text\n.p2align 4\n.type undescribed, %function\nundescribed:\n"
#ifdef __x86_64__
    "push %rbp\nmov %rsp, %rbp\nsub $32, %rsp\ncall *%rdi\nleave\nret\n"
#else
    "stp x29, x30, [sp, #-48]!\nmov x29, sp\nblr x0\nldp x29, x30, [sp], #48\nret\n"
#endif
    ".skip 32\n.size undescribed, . - undescribed\n");

OWN_FRAME __attribute__((optimize("no-omit-frame-pointer"))) static int call_undescribed(void) {
  undescribed(stop_here);
  return rounds;
}

int main(int count, char** arguments) {
  if (count < 2 || getchar() == EOF) return 2;
  const char* route = arguments[1];
  if (strcmp(route, "callback") == 0) {
    int numbers[] = {4, 3, 2, 1};
    qsort(numbers, 4, sizeof numbers[0], compare);
  } else if (strcmp(route, "signal") == 0) {
    signal(SIGSEGV, on_fault);
    rounds = read_through(nowhere);
  } else if (strcmp(route, "plugin") == 0 && count == 3) {
    // A first stop lets the watcher learn the mappings as they are without the plugin.
    syscall(SYS_tgkill, getpid(), getpid(), SIGSTOP);
    void* plugin = dlopen(arguments[2], RTLD_NOW);
    int (*outer)(void (*)(void)) = plugin ? dlsym(plugin, "plugin_outer") : NULL;
    if (outer) outer(stop_here);
  } else if (strcmp(route, "deep") == 0) {
    rounds = descend(250);
  } else if (strcmp(route, "thread") == 0) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, run_thread, NULL) == 0) pthread_join(thread, NULL);
  } else if (strcmp(route, "realigned") == 0) {
    rounds = realigned(count * 100);
  } else if (strcmp(route, "undescribed") == 0) {
    rounds = call_undescribed();
  }
  return 2;
}
