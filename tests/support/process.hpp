#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "sys/fd.hpp"

namespace perfhook::test {

using Arguments = std::vector<std::string>;

/// The path of a program or BPF object that was built for the tests.
std::string asset(std::string_view name);

/// The command line that does `steps`, which programs/workload.cpp describes.
Arguments workload(std::string_view steps);

Arguments operator+(Arguments first, const Arguments& second);

struct Outcome {
  int status = 0;  ///< As a shell gives it.
  std::string out;
  std::string err;
};

/// A child on pipes, in its own process group, which is killed with this object. Each wait throws
/// after two minutes.
class Process {
 public:
  explicit Process(const Arguments& arguments);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  [[nodiscard]] int pid() const { return pid_; }
  /// Lets so many `wait` steps of a workload pass.
  void resume(size_t waits = 1);
  /// The next line of its standard output, without the newline.
  std::string read_line();
  /// Waits until its standard error holds `text`, and gives all of it so far.
  std::string await_error_text(std::string_view text);
  /// Closes its input, and waits for the end of its output and for its exit.
  Outcome finish();

 private:
  bool read_more();

  int pid_ = -1;
  bool reaped_ = false;
  sys::Fd in_;
  sys::Fd out_;
  sys::Fd err_;
  Outcome seen_;
};

inline Outcome run(const Arguments& arguments) { return Process{arguments}.finish(); }

}  // namespace perfhook::test
