#pragma once

#include "frame/command_line.hpp"

namespace perfhook::serve {

/// Does what a `serve` command line says, until SIGINT or SIGTERM, and gives the exit status.
int run_exporter(const cli::CommandLine& line);

}  // namespace perfhook::serve
