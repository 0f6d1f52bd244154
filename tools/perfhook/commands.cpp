#include "commands.hpp"

namespace perfhook::cli {

const std::vector<CommandSpec>& commands() {
  static const std::vector<CommandSpec> every_command{
      run_command(),     stat_command(), sample_command(), count_command(), latency_command(),
      profile_command(), list_command(), doctor_command(), serve_command(),
  };
  return every_command;
}

}  // namespace perfhook::cli
