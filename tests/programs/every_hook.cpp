// Three tasks that pass every kind of hook. It prints the address of `watched` and its child's pid.
// Then, for each byte of input, its first thread does 1 round, a second thread 10 and the child
// 100, after which it prints "done", or "probed" while it carries a uprobe or a raised semaphore.

#define _SDT_HAS_SEMAPHORES 1  // NOLINT(bugprone-reserved-identifier)
#include <sys/sdt.h>
#include <sys/socket.h>

#include <array>
#include <cstdio>
#include <thread>

#include "programs/probed/probed.h"
#include "support/work.h"

extern "C" {
__attribute__((section(".probes"))) volatile unsigned short every_hook_round_semaphore = 0;
volatile uint64_t watched = 0;

PROBED void hooked_function(long one) { watched = one; }
}

namespace {

void do_rounds(int rounds) {
  for (int i = 0; i < rounds; ++i) {
    call_getppid(1);
    touch_pages(1);
    hooked_function(1);
    if (every_hook_round_semaphore != 0) STAP_PROBE1(every_hook, round, 1);
  }
}

void work_when_told(int socket, int rounds) {
  for (char byte = 0; read(socket, &byte, 1) == 1;) {
    do_rounds(rounds);
    if (write(socket, &byte, 1) != 1) return;
  }
}

bool have_work_done(int socket) {
  char byte = 0;
  return write(socket, &byte, 1) == 1 && read(socket, &byte, 1) == 1;
}

char first_code_byte() { return *reinterpret_cast<const volatile char*>(&hooked_function); }

}  // namespace

int main() {
  setvbuf(stdout, nullptr, _IOLBF, 0);
  const char unprobed = first_code_byte();
  std::array<int, 2> to_child{};
  std::array<int, 2> to_thread{};
  if (socketpair(AF_UNIX, SOCK_STREAM, 0, to_child.data()) != 0) return 99;
  if (socketpair(AF_UNIX, SOCK_STREAM, 0, to_thread.data()) != 0) return 99;
  const pid_t child = fork();
  if (child == 0) {
    close(to_child[0]);
    work_when_told(to_child[1], 100);
    _exit(0);
  }
  std::thread{work_when_told, to_thread[1], 10}.detach();
  std::printf("%p %d\n", const_cast<uint64_t*>(&watched), child);

  for (char byte = 0; read(STDIN_FILENO, &byte, 1) == 1;) {
    do_rounds(1);
    if (!have_work_done(to_thread[0]) || !have_work_done(to_child[0])) return 99;
    std::puts(first_code_byte() == unprobed && every_hook_round_semaphore == 0 ? "done" : "probed");
  }
}
