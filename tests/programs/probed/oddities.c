// Symbols that a probe cannot simply be put on.

#include "programs/probed/probed.h"

// ticks.c has another.
PROBED static int namesake(void) { return 2; }

PROBED static int indirect_function_plain(void) { return namesake(); }
__attribute__((used)) static int (*choose_routine(void))(void) { return indirect_function_plain; }
int indirect_function(void) __attribute__((ifunc("choose_routine")));
