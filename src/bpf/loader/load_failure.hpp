#pragma once

#include <perfhook/error.hpp>

#include <optional>
#include <string>
#include <string_view>

struct bpf_object;

namespace perfhook::bpf::detail {

/// Loads an opened object, or throws the Error or VerifierError that explains why the kernel did
/// not take all of it.
void load_or_explain(bpf_object* object, const std::string& name);

/// Empty unless libbpf failed to read a description of the kernel's types that is there.
std::optional<Error> explain_unread_kernel_types(const std::string& attempt,
                                                 std::string_view reason);

/// For a feature that libbpf found missing, though every supported kernel has it.
Error failed_libbpf_trial(const std::string& attempt, std::string_view feature);

}  // namespace perfhook::bpf::detail
