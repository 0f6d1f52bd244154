#pragma once

#include <perfhook/error.hpp>

#include <cstdint>
#include <optional>
#include <string>

#include "sys/fd.hpp"

namespace perfhook::detail {

/// Attaches a program to an open perf event without enabling it, which libbpf's own call would do.
/// Only a link can carry a cookie, so with one the result is a link that must be kept; otherwise it
/// is empty, and the program stays until the event is closed. `attempt` starts the error message.
sys::Fd set_program(int event, int program, std::optional<uint64_t> cookie,
                    const std::string& attempt);

/// Why an event did not take a program, whether by that call or by a link.
[[nodiscard]] Error program_refusal(int errnum, const std::string& attempt);

}  // namespace perfhook::detail
