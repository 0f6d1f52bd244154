// Becomes a daemon, which speaks once the process that started it has gone.

#include <stdio.h>
#include <unistd.h>

int main(void) {
  const pid_t starter = getpid();
  if (daemon(0, 1) != 0) return 1;
  while (getppid() == starter) usleep(1000);
  printf("daemon: %s a session\n", getsid(0) == getpid() ? "leads" : "does not lead");
  return 0;
}
