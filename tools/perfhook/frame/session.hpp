#pragma once

#include "frame/command_line.hpp"

namespace perfhook::cli {

/// Runs a measuring command from attach to last report, and gives the exit status.
int run_session(const CommandLine& line);

}  // namespace perfhook::cli
