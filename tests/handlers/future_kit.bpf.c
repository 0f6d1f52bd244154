// Says that it was compiled against a kit that does not exist yet.

#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

enum perfhook_kit_version { PERFHOOK_KIT_VERSION = 900 } version = PERFHOOK_KIT_VERSION;

SEC("raw_tp") int on_hit(void* context) { return 0; }
