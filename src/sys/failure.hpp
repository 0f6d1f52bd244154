#pragma once

#include <perfhook/error.hpp>

#include <cstdint>
#include <string>

namespace perfhook::sys {

/// The Error for a failed call whose errno has its everyday meaning: "<attempt>: <reason>".
/// Without a `hint`, the usual fix for that errno is given.
[[nodiscard]] Error failure(int errnum, const std::string& attempt, std::string hint = {});

/// Whether descriptors or memory ran out, which must not pass for an answer from the kernel.
bool is_shortage(int errnum) noexcept;

/// Call it after a failure whose errno will be taken as "absent". It leaves errno as it is.
void throw_if_shortage(const char* attempt, const std::string& path);

/// The soft limit on open descriptors.
uint64_t descriptor_limit() noexcept;

/// The hint for EMFILE. It names a limit that has room for `more` descriptors, and to spare.
std::string how_to_get_descriptors(uint64_t more);

}  // namespace perfhook::sys
