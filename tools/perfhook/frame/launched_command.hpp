#pragma once

#include <perfhook/command.hpp>

#include <optional>
#include <string>
#include <vector>

#include "frame/process_tree.hpp"
#include "frame/waiting.hpp"

namespace perfhook::cli {

/// The command after `--`, which never outlives the run, however that ends. Only finish() and the
/// destructor wait or print.
class LaunchedCommand {
 public:
  explicit LaunchedCommand(const std::vector<std::string>& arguments);
  LaunchedCommand(const LaunchedCommand&) = delete;
  LaunchedCommand& operator=(const LaunchedCommand&) = delete;
  ~LaunchedCommand();

  [[nodiscard]] int pid() const { return command_.pid(); }
  [[nodiscard]] Target target() const { return command_.target(); }
  void start();

  /// Passes on SIGINT or SIGHUP, which leave the command its own time to end. `from_terminal` says
  /// that the caller's whole process group has had the signal already.
  void pass_on(int signal, bool from_terminal);
  /// Sends it and its descendants SIGTERM, and gives them two seconds. False if it had ended.
  bool terminate();
  /// Kills it and its descendants.
  void kill();
  /// Kills what is left if those two seconds are over.
  void kill_if_overdue();

  /// Waits until it has ended, with all that were terminated, or until the deadline or a signal.
  bool await_end(Clock::time_point deadline);
  /// Whether nothing will end it but its own choice.
  [[nodiscard]] bool has_its_own_time() const { return !kill_time_; }
  /// Waits for its end, and gives its status.
  int finish();

 private:
  /// Null if it ended before any signal.
  ProcessTree* tree();

  Command command_;
  std::optional<ProcessTree> tree_;
  std::optional<Clock::time_point> kill_time_;
  bool is_running_ = false;
  bool was_signalled_ = false;
  bool was_overdue_ = false;
};

}  // namespace perfhook::cli
