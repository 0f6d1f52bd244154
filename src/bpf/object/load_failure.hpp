#pragma once

#include <string>

#include "bpf/object/libbpf_log.hpp"

namespace perfhook::bpf::detail {

/// Throws the Error or VerifierError that explains why the kernel did not take object `name`.
[[noreturn]] void throw_load_failure(int errnum, const std::string& name, const LibbpfLog& log);

}  // namespace perfhook::bpf::detail
