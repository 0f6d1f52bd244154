// Keeps a histogram, for each thread name, of how many bytes vfs_read() gave.

#include <perfhook/kit.bpf.h>

#include <linux/ptrace.h>

#include <bpf/bpf_tracing.h>

char LICENSE[] SEC("license") = "Dual BSD/GPL";

struct name {
  char comm[16];
};

PERFHOOK_HISTOGRAMS(sizes, struct name, 256);

SEC("kretprobe")
int BPF_KRETPROBE(on_read_done, long bytes) {
  if (bytes < 0) return 0;
  struct name reader = {};
  bpf_get_current_comm(reader.comm, sizeof reader.comm);
  return perfhook_record(sizes, &reader, bytes);
}
