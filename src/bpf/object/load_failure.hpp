#pragma once

#include <perfhook/error.hpp>

#include <optional>
#include <string>
#include <string_view>

#include "bpf/object/libbpf_log.hpp"

struct bpf_object;

namespace perfhook::bpf::detail {

/// Throws the Error or VerifierError that explains why the kernel did not take object `name`.
[[noreturn]] void throw_load_failure(int errnum, const std::string& name, const LibbpfLog& log);

/// libbpf goes on without an object's types when memory or descriptors run short, which would lose
/// its variables and the form of its maps. Throws if it has.
void require_whole_load(const bpf_object* loaded, const std::string& name, const LibbpfLog& log);

/// Empty unless libbpf failed to read a description of the kernel's types that is there.
std::optional<Error> explain_unread_kernel_types(const std::string& attempt,
                                                 std::string_view reason);

/// For a feature that libbpf found missing, though every supported kernel has it.
Error failed_libbpf_trial(const std::string& attempt, std::string_view feature);

}  // namespace perfhook::bpf::detail
