// A program to put probes on. It does the steps on its command line in order.
//
//   call N       probed_function(i) for i from 0 to N-1; it returns i + 1
//   overloads N  app::work(int), app::work(double) and app::work_more(int), N times each
//   library N    library_function(i), in libprobed.so (in the program itself if that is static)
//   versioned N  versioned_function(), in its default version
//   recurse N    probed_recursion(N), which is entered N times
//   nap MS       probed_nap(MS), which sleeps
//   usdt N       probed:tick at each of three sites, N times: (i, 1), (i, 2) and (i, 3)
//   guarded N    probed:guarded(i) N times, but only while its semaphore is raised
//   thread STEP N    fork STEP N    do one step in a thread or a child, and wait for it
//   exec         run the remaining steps in a new image of this program
//   where        print the addresses of probed_function and library_function
//   say TEXT     print a line       wait    wait for a byte or the end of standard input

#define _SDT_HAS_SEMAPHORES 1  // NOLINT(bugprone-reserved-identifier)
#include <sys/sdt.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <string_view>
#include <thread>

#include "programs/probed/probed.h"

extern "C" {
__attribute__((section(".probes"))) volatile unsigned short probed_guarded_semaphore = 0;

PROBED long probed_function(long i) { return i + 1; }

PROBED long probed_recursion(long depth) {
  const volatile long below = depth > 1 ? probed_recursion(depth - 1) : 0;
  return below + 1;
}

PROBED void probed_nap(long milliseconds) { usleep(static_cast<useconds_t>(milliseconds * 1000)); }
}

namespace app {
PROBED int work(int i) { return i + 2; }
PROBED double work(double x) { return x + 3; }
PROBED int work_more(int i) { return i + 4; }
}  // namespace app

namespace {

void repeat_step(std::string_view verb, long i) {
  if (verb == "call") {
    probed_function(i);
  } else if (verb == "overloads") {
    app::work(static_cast<int>(i));
    app::work(static_cast<double>(i));
    app::work_more(static_cast<int>(i));
  } else if (verb == "library") {
    library_function(i);
  } else if (verb == "versioned") {
    versioned_function();
  } else if (verb == "usdt") {
    fire_ticks(i);
  } else if (verb == "guarded") {
    if (probed_guarded_semaphore != 0) STAP_PROBE1(probed, guarded, i);
  } else {
    std::fprintf(stderr, "probed: unknown step: %s\n", verb.data());
    _exit(99);
  }
}

void counted_step(std::string_view verb, long count) {
  if (verb == "recurse") return static_cast<void>(probed_recursion(count));
  if (verb == "nap") return probed_nap(count);
  for (long i = 0; i < count; ++i) repeat_step(verb, i);
}

}  // namespace

int main(int argc, char** argv) {
  setvbuf(stdout, nullptr, _IOLBF, 0);
  int next = 1;
  const auto word = [&] { return next < argc ? argv[next++] : ""; };
  const auto number = [&] { return std::strtol(word(), nullptr, 0); };
  while (next < argc) {
    const std::string_view verb = word();
    if (verb == "say") {
      std::puts(word());
    } else if (verb == "where") {
      std::printf("%p %p\n", reinterpret_cast<void*>(probed_function), library_function_address());
    } else if (verb == "wait") {
      char byte = 0;
      if (read(STDIN_FILENO, &byte, 1) < 0) return 99;
    } else if (verb == "exec") {
      argv[next - 1] = argv[0];
      execv("/proc/self/exe", argv + next - 1);
      return 99;
    } else if (verb == "thread") {
      const char* step = word();
      std::thread{counted_step, step, number()}.join();
    } else if (verb == "fork") {
      const char* step = word();
      const long count = number();
      if (fork() == 0) {
        counted_step(step, count);
        _exit(0);
      }
      wait(nullptr);
    } else {
      counted_step(verb, number());
    }
  }
}
