#pragma once

#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <string>
#include <system_error>

#include "support/process.hpp"
#include "support/scratch.hpp"

namespace perfhook::test {

/// A copy of the workload program, called "guarded", that any user may run and that changes the
/// group of whoever does. The kernel ends a task's perf events at the exec of such a program.
class SetgidWorkload {
 public:
  SetgidWorkload() {
    constexpr gid_t group = 4321;
    std::filesystem::copy_file(asset("workload"), path());
    if (chmod(folder_.path().c_str(), 0755) != 0 || chown(path().c_str(), 0, group) != 0 ||
        chmod(path().c_str(), 02755) != 0) {
      throw std::system_error(errno, std::generic_category(), "cannot make a setgid program");
    }
  }

  [[nodiscard]] std::string path() const { return folder_ / "guarded"; }
  /// The command line that does `steps`.
  [[nodiscard]] Arguments operator()(std::string_view steps) const {
    Arguments arguments = workload(steps);
    arguments.front() = path();
    return arguments;
  }

 private:
  ScratchFolder folder_;
};

}  // namespace perfhook::test
