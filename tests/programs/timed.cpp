// Makes calls that are hard to time. It does the steps on its command line in order.
//
//   work N     timed_work() N times, between other work. It runs 1,000,000 instructions, sleeps
//              twice and changes CPU twice.
//   touch N    timed_touch() N times, between other faults. It faults 100 pages in, and sleeps and
//              changes CPU between them.
//   nest N     timed_call() N deep, which is entered N times and returns -1 each time
//   jump N     timed_call() N times, 3 deep, left by longjmp
//   quit N     N threads that end inside timed_call()
//   exec       run the remaining steps in a new image, from inside timed_call()
//   wait       print a line inside timed_call(), then wait there for standard input
//   wall MS    timed_wall(), which takes at least MS milliseconds; prints the ns that it took

#include <time.h>

#include <csetjmp>
#include <cstdio>
#include <string_view>
#include <thread>

#include "programs/probed/probed.h"
#include "support/work.h"

namespace {

enum Ending { by_return, by_jump, by_exit, by_exec, by_input };

std::jmp_buf landing;
char** next_image = nullptr;

void sleep_and_move_to(int cpu) {
  usleep(100);
  pin_to_cpu(cpu);
}

long now_ns() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1'000'000'000 + now.tv_nsec;
}

}  // namespace

extern "C" {

PROBED void timed_work() {
  spin(400'000);
  sleep_and_move_to(1);
  spin(300'000);
  sleep_and_move_to(0);
  spin(300'000);
}

PROBED void timed_touch() {
  touch_pages(60);
  sleep_and_move_to(1);
  touch_pages(30);
  sleep_and_move_to(0);
  touch_pages(10);
}

PROBED void timed_wall(long milliseconds) { usleep(static_cast<useconds_t>(milliseconds * 1000)); }

PROBED int timed_call(int depth, Ending ending) {
  if (depth > 1) {
    const volatile int inner = timed_call(depth - 1, ending);
    return inner;
  }
  if (ending == by_jump) std::longjmp(landing, 1);
  if (ending == by_exit) syscall(SYS_exit, 0);
  if (ending == by_exec) execv("/proc/self/exe", next_image);
  if (ending == by_input) {
    std::puts("waiting");
    std::getchar();
  }
  return -1;
}
}

namespace {

PROBED void jump_out() {
  if (setjmp(landing) == 0) timed_call(3, by_jump);
}

void repeat_once(std::string_view verb) {
  if (verb == "work") {
    spin(500'000);
    timed_work();
  } else if (verb == "touch") {
    touch_pages(50);
    timed_touch();
  } else if (verb == "jump") {
    jump_out();
  } else if (verb == "quit") {
    std::thread{timed_call, 2, by_exit}.join();
  } else {
    std::fprintf(stderr, "timed: unknown step: %s\n", verb.data());
    _exit(99);
  }
}

}  // namespace

int main(int argc, char** argv) {
  setvbuf(stdout, nullptr, _IOLBF, 0);
  for (int next = 1; next < argc;) {
    const std::string_view verb = argv[next++];
    if (verb == "exec" || verb == "wait") {
      next_image = argv + next - 1;
      timed_call(1, verb == "exec" ? by_exec : by_input);
      continue;
    }
    const long number = next < argc ? std::strtol(argv[next++], nullptr, 0) : 0;
    if (verb == "nest") {
      timed_call(static_cast<int>(number), by_return);
    } else if (verb == "wall") {
      const long start = now_ns();
      timed_wall(number);
      std::fprintf(stderr, "took %ld\n", now_ns() - start);
    } else {
      for (long i = 0; i < number; ++i) repeat_once(verb);
    }
  }
}
