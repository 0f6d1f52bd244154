// Stands in for a JIT compiler: it maps memory for code, prints that address, its pid as it sees it
// and as /proc does, and waits for its input to end. With any argument it first moves into a pid
// namespace, and a mount namespace with an empty /tmp.

#include <sched.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstdio>

int main(int argc, char** /*argv*/) {
  if (argc > 1) {
    if (unshare(CLONE_NEWPID) != 0) return 1;
    if (fork() != 0) return wait(nullptr) > 0 ? 0 : 1;
    if (unshare(CLONE_NEWNS) != 0 || mount("", "/", "", MS_REC | MS_PRIVATE, nullptr) != 0 ||
        mount("tmpfs", "/tmp", "tmpfs", 0, nullptr) != 0) {
      return 1;
    }
  }
  std::array<char, 16> outer_pid{};
  if (readlink("/proc/self", outer_pid.data(), outer_pid.size() - 1) < 0) return 1;
  void* code = mmap(nullptr, 65536, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  std::printf("%p %d %s\n", code, getpid(), outer_pid.data());
  std::fflush(stdout);
  while (std::getchar() != EOF) {
  }
}
