#include <perfhook/bpf/builder.hpp>

namespace perfhook::bpf::detail {

Target AttachRequest::target() const {
  const Target whole = tasks.value_or(Target::system());
  return cpus ? whole.on_cpus(*cpus) : whole;
}

}  // namespace perfhook::bpf::detail
