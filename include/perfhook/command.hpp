#pragma once

#include <perfhook/target.hpp>

#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace perfhook {

/// A program that is launched but held before its exec, so that nothing it does is missed.
///
///     Command make{{"make", "-j2"}};
///     Counter cycles{events::cycles(), {.target = make.target()}};
///     make.start();
///     int status = make.wait();
///
/// It gets the caller's descriptors, environment and limits as they are at construction, and an
/// empty signal mask. If the caller dies or drops it while it is held, it never runs.
class Command {
 public:
  /// Looks `arguments[0]` up in PATH, and throws if it is not there.
  explicit Command(const std::vector<std::string>& arguments);
  Command(Command&&) noexcept;
  Command& operator=(Command&&) noexcept;
  /// Kills and reaps the process unless its end has been seen.
  ~Command();

  [[nodiscard]] int pid() const noexcept;
  /// The process and its descendants, from the exec on.
  [[nodiscard]] Target target() const;

  /// Lets the held program exec, and throws if that fails.
  void start();
  /// Sends the program a signal, unless its end has been seen.
  void signal(int number);
  /// Its exit status as a shell gives it, 128 + N for signal N. Empty while it runs.
  [[nodiscard]] std::optional<int> status();
  /// Starts it if need be and blocks until it has a status. Descendants may live on: see ExitWatch.
  int wait();
  /// A descriptor that polls readable once the program has ended.
  [[nodiscard]] int fd() const noexcept;

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace perfhook
