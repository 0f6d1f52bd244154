// Keeps the name of each cgroup that is removed, after which no folder leads to its id.

#include "built_in/measure/task_key.h"
#include "built_in/scope/kernel_types.h"

#include <perfhook/table.bpf.h>

char LICENSE[] SEC("license") = "Dual BSD/GPL";

PERFHOOK_TABLE(removed, __u64, struct perfhook_removed_cgroup, 4096);

SEC("raw_tp/cgroup_rmdir")
int perfhook_rmdir(struct bpf_raw_tracepoint_args* context) {
  struct cgroup* group = (struct cgroup*)context->args[0];
  // Each v1 hierarchy numbers its cgroups for itself.
  if (BPF_CORE_READ(group, root, hierarchy_id) != 0) return 0;
  const __u64 id = BPF_CORE_READ(group, kn, id);
  struct perfhook_removed_cgroup entry = {BPF_CORE_READ(group, self.parent, cgroup, kn, id)};
  bpf_probe_read_kernel_str(entry.name, sizeof entry.name, BPF_CORE_READ(group, kn, name));
  perfhook_store(removed, &id, &entry);
  return 0;
}
