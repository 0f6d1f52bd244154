#include "frame/launched_command.hpp"

#include <csignal>

#include "frame/console.hpp"

namespace perfhook::cli {

LaunchedCommand::LaunchedCommand(const std::vector<std::string>& arguments) : command_(arguments) {
  // Had our parent left SIGCHLD ignored, the kernel would discard the command's status.
  std::signal(SIGCHLD, SIG_DFL);
}

LaunchedCommand::~LaunchedCommand() {
  if (!is_running_) return;
  try {
    if (!ending_) ask_to_end(SIGTERM);
    finish();
  } catch (const std::exception& error) {
    print_error(error);
  }
}

void LaunchedCommand::start() {
  command_.start();
  is_running_ = true;
}

bool LaunchedCommand::ask_to_end(int signal) {
  if (command_.status()) return false;
  ending_.emplace(command_.pid());
  ending_->signal(signal);
  return true;
}

int LaunchedCommand::finish() {
  constexpr std::chrono::seconds grace{2};
  is_running_ = false;
  if (ending_) {
    if (!ending_->await_end(grace)) {
      print_note("the command was still running two seconds after its signal, and is killed");
      ending_->signal(SIGKILL);
    }
    command_.signal(SIGKILL);
  }
  return command_.wait();
}

}  // namespace perfhook::cli
