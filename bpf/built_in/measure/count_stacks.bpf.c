// count.bpf.c with the stack in the key. It is an object of its own, so that other counts do not
// pay for the stacks' maps.

#define PERFHOOK_KEY_HAS_STACK
#include "built_in/measure/count.bpf.c"  // NOLINT(bugprone-suspicious-include)
