#pragma once

#include <perfhook/command.hpp>

#include <optional>
#include <string>
#include <vector>

#include "frame/process_tree.hpp"

namespace perfhook::cli {

/// The command after `--`, which never outlives the run, however that ends.
class LaunchedCommand {
 public:
  explicit LaunchedCommand(const std::vector<std::string>& arguments);
  LaunchedCommand(const LaunchedCommand&) = delete;
  LaunchedCommand& operator=(const LaunchedCommand&) = delete;
  ~LaunchedCommand();

  [[nodiscard]] int pid() const { return command_.pid(); }
  [[nodiscard]] Target target() const { return command_.target(); }
  void start();

  /// Signals it and its descendants, and does not wait. False if it had ended by itself.
  bool ask_to_end(int signal);
  /// Gives those that were asked two seconds, kills what is left, and gives the command's status.
  int finish();

 private:
  Command command_;
  std::optional<ProcessTree> ending_;
  bool is_running_ = false;
};

}  // namespace perfhook::cli
