#pragma once

#include <bpf/bpf.h>

#include <array>
#include <stdexcept>

#include "bpf/object/access.hpp"
#include "support/process.hpp"
#include "sys/bpf_link.hpp"

namespace perfhook::test {

/// Runs a raw tracepoint handler once with these arguments, on `cpu` or else on the caller's.
inline void run_handler(const bpf::Object& object, std::string_view handler,
                        std::array<uint64_t, 2> arguments, int cpu = -1) {
  if (!sys::test_run(bpf::detail::find_handler(object, handler).fd, arguments, cpu)) {
    throw std::system_error(errno, std::generic_category(), "BPF_PROG_TEST_RUN");
  }
}

}  // namespace perfhook::test
