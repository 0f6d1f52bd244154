#pragma once

#include <chrono>
#include <map>

#include "sys/fd.hpp"

namespace perfhook::cli {

/// Safe in a signal handler.
void signal_process(int pidfd, int number);

/// A process and the descendants that still lead back to it, held in order to end them.
class ProcessTree {
 public:
  /// `root` must be a child of the caller that has not been reaped.
  explicit ProcessTree(int root);

  /// Signals them all, with those born since, and continues any that is stopped. 0 only does that.
  void signal(int number);
  /// Whether they all ended in that time.
  bool await_end(std::chrono::milliseconds patience);

 private:
  bool stop_new_children();

  std::map<int, sys::Fd> members_;
};

}  // namespace perfhook::cli
