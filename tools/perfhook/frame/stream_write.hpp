#pragma once

#include <functional>
#include <string_view>

// Writing to a reader that may have gone, or have stopped reading.

namespace perfhook::cli {

/// Which readers the program can no longer afford to wait for.
enum class Hurry { none, except_terminals, always };

/// Writes all of `bytes` and gives 0, or else gives an errno and leaves the unwritten part in
/// `bytes`. It raises no signal. In a hurry it enlarges a full pipe if it can, and gives ETIMEDOUT
/// once the reader has taken nothing for two seconds.
int write_whole(int fd, std::string_view& bytes);

/// While it lives, a write that is blocked calls `attend` ten times a second, so that the program
/// keeps its deadlines and answers signals. `attend` must neither write nor throw. Its last answer
/// also holds for later writes, such as that of an error message. One object may exist at a time.
class StallWatch {
 public:
  explicit StallWatch(std::function<Hurry()> attend);
  StallWatch(const StallWatch&) = delete;
  StallWatch& operator=(const StallWatch&) = delete;
  ~StallWatch();
};

}  // namespace perfhook::cli
