#include "commands.hpp"

namespace perfhook::cli {

const std::vector<CommandSpec>& commands() {
#define PERFHOOK_MAKE(name) name##_command(),
  static const std::vector<CommandSpec> every_command{PERFHOOK_COMMANDS(PERFHOOK_MAKE)};
#undef PERFHOOK_MAKE
  return every_command;
}

}  // namespace perfhook::cli
