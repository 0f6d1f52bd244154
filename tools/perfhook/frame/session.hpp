#pragma once

#include "frame/command_line.hpp"

namespace perfhook::cli {

/// Runs a measuring command from attach to last report, and gives the exit status.
int run_session(const CommandLine& line);

/// Lifts the soft limit on descriptors to the hard one: events times CPUs times threads soon pass
/// 1,024.
void raise_descriptor_limit();

}  // namespace perfhook::cli
