#pragma once

#include <span>
#include <string>

#include "frame/command_spec.hpp"

namespace perfhook::cli {

inline constexpr std::string_view exit_statuses =
    "0, or a launched command's; 1 failure; 2 usage or bad input; 3 not supported here; "
    "4 not permitted.";

/// "-o, --output FILE"
std::string option_term(const Option& option);

/// Its help, with its choices and whether it can be repeated.
std::string option_meaning(const Option& option);

/// "perfhook run OBJECT [OPTION]... [-- COMMAND [ARG]...]"
std::string synopsis(const CommandSpec& command);

/// What `perfhook NAME --help` prints.
std::string command_help(const CommandSpec& command);

/// What `perfhook --help` prints.
std::string program_help(std::span<const CommandSpec> known);

/// "perfhook 1.2.3"
std::string version_line();

}  // namespace perfhook::cli
