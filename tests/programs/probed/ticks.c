// A USDT probe without a semaphore, whose three sites keep their arguments in different places.

#include <sys/sdt.h>

#include "programs/probed/probed.h"

PROBED static int namesake(void) { return 1; }

PROBED void fire_ticks(long i) {
  volatile int on_stack = 2;
  STAP_PROBE2(probed, tick, i, 1);
  STAP_PROBE2(probed, tick, i, on_stack);
  STAP_PROBE2(probed, tick, i, namesake() + 2L);
}
