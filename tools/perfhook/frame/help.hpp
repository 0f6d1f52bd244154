#pragma once

#include <span>
#include <string>

#include "frame/command_spec.hpp"

namespace perfhook::cli {

/// "perfhook run OBJECT [OPTION]... [-- COMMAND [ARG]...]"
std::string synopsis(const CommandSpec& command);

/// What `perfhook NAME --help` prints.
std::string command_help(const CommandSpec& command);

/// What `perfhook --help` prints.
std::string program_help(std::span<const CommandSpec> known);

/// "perfhook 1.2.3"
std::string version_line();

}  // namespace perfhook::cli
