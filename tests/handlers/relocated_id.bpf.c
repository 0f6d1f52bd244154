// relocated.bpf.c with a relocation that needs all of the kernel's types.

#define WITH_TYPE_ID
#include "relocated.bpf.c"  // NOLINT(bugprone-suspicious-include)
