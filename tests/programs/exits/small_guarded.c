// Fires small:step 100 times, if its semaphore is raised.

#define _SDT_HAS_SEMAPHORES 1  // NOLINT(bugprone-reserved-identifier)
#include <sys/sdt.h>

__attribute__((section(".probes"))) volatile unsigned short small_step_semaphore;

int main(void) {
  for (int step = 0; step < 100; ++step) {
    if (small_step_semaphore != 0) STAP_PROBE1(small, step, step);
  }
  return 0;
}
