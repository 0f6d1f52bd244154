// Uses the functions of libc that return twice, or on another stack.

#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

static jmp_buf plain;
static sigjmp_buf with_mask;
static ucontext_t outer, inner;
static int jumps, signals, turns;

static void leave_handler(int signal_number) { siglongjmp(with_mask, signal_number); }

static void take_turns(void) {
  for (;;) {
    ++turns;
    swapcontext(&inner, &outer);
  }
}

int main(void) {
  if (setjmp(plain) != 0) ++jumps;
  if (jumps < 10) longjmp(plain, 1);

  signal(SIGUSR1, leave_handler);
  if (sigsetjmp(with_mask, 1) != 0) ++signals;
  if (signals < 10) raise(SIGUSR1);

  static char stack[1 << 16];
  getcontext(&inner);
  inner.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
  makecontext(&inner, take_turns, 0);
  while (turns < 10) swapcontext(&outer, &inner);

  if (vfork() == 0) _exit(10);  // NOLINT(*.vfork)
  int status = 0;
  wait(&status);
  printf("jumps: %d long, %d from handlers, %d turns, child %d\n", jumps, signals, turns,
         WEXITSTATUS(status));
  return 0;
}
