#pragma once

#include <perfhook/error.hpp>

#include <cstdint>
#include <string>

namespace perfhook::sys {

/// The Error for a failed call whose errno has its everyday meaning: "<attempt>: <reason>".
/// Without a `hint`, the usual fix for that errno is given.
[[nodiscard]] Error failure(int errnum, const std::string& attempt, std::string hint = {});

/// The soft limit on open descriptors.
uint64_t descriptor_limit() noexcept;

}  // namespace perfhook::sys
