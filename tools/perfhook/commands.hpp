#pragma once

#include "frame/command_spec.hpp"

// Each is defined in the file or folder of its name, and listed in commands.cpp.

namespace perfhook::cli {

CommandSpec count_command();
CommandSpec doctor_command();
CommandSpec latency_command();
CommandSpec list_command();
CommandSpec profile_command();
CommandSpec run_command();
CommandSpec sample_command();
CommandSpec serve_command();
CommandSpec stat_command();

}  // namespace perfhook::cli
