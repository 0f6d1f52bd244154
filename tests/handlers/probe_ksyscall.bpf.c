#include "probe_registers.h"

SEC("ksyscall/getpgid")
int BPF_KSYSCALL(on_getpgid, int pid) { return count(pid); }

#if defined(__TARGET_ARCH_arm64)
SEC("?fentry/__arm64_sys_getppid")
#else
SEC("?fentry/__x64_sys_getppid")
#endif
int on_fentry(void* arguments) { return count(0); }
