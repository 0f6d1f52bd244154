#include <perfhook/bpf/builder.hpp>
#include <perfhook/error.hpp>

namespace perfhook::bpf::detail {

void AttachRequest::aim_at(const Target& target) {
  if (tasks && *tasks != target) {
    throw Error(ErrorKind::invalid_argument,
                "cannot aim at both " + tasks->to_string() + " and " + target.to_string(),
                "give one of pid, tid, cgroup and target; attach again for a second scope");
  }
  tasks = target;
  if (target.cpus()) add_cpus(*target.cpus());
}

void AttachRequest::add_cpus(const CpuSet& more) { cpus = cpus.value_or(CpuSet{}) | more; }

Target AttachRequest::target() const {
  const Target whole = tasks.value_or(Target::system());
  return cpus ? whole.on_cpus(*cpus) : whole;
}

}  // namespace perfhook::bpf::detail
