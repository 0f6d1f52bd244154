#pragma once

#include <bpf/bpf.h>

#include <array>
#include <stdexcept>

#include "bpf/object/access.hpp"
#include "support/process.hpp"

namespace perfhook::test {

/// Runs a raw tracepoint handler once with these arguments, on `cpu` or else on the caller's.
inline void run_handler(const bpf::Object& object, std::string_view handler,
                        std::array<uint64_t, 2> arguments, int cpu = -1) {
  bpf_test_run_opts options{};
  options.sz = sizeof options;
  options.ctx_in = arguments.data();
  options.ctx_size_in = sizeof arguments;
  if (cpu >= 0) {
    options.flags = BPF_F_TEST_RUN_ON_CPU;
    options.cpu = cpu;
  }
  if (bpf_prog_test_run_opts(bpf::detail::find_handler(object, handler).fd, &options) != 0) {
    throw std::system_error(errno, std::generic_category(), "BPF_PROG_TEST_RUN");
  }
}

}  // namespace perfhook::test
