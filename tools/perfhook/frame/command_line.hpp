#pragma once

#include <perfhook/target.hpp>

#include <chrono>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "frame/command_spec.hpp"
#include "frame/format_choice.hpp"
#include "frame/quantity.hpp"

namespace perfhook::cli {

/// A command and its checked arguments. Options go by their long name ("max-keys"), positionals by
/// theirs ("HOOK"). Bad input throws an Error that names the option; nothing prints or exits.
///
///     const auto line = CommandLine::parse({"count", "syscall:openat", "--max-keys", "10"});
///     const uint64_t room = line.count("max-keys").value_or(100'000);
class CommandLine {
 public:
  /// `words` start with the command's name. With --help, nothing else is required.
  static CommandLine parse(const std::vector<std::string>& words,
                           std::span<const CommandSpec> known = commands());

  [[nodiscard]] const CommandSpec& command() const { return *command_; }

  /// Each value given, in order. Asking for a name that the command lacks is a logic_error.
  [[nodiscard]] const std::vector<std::string>& all(std::string_view name) const;
  [[nodiscard]] bool has(std::string_view name) const { return !all(name).empty(); }
  [[nodiscard]] std::optional<std::string> text(std::string_view name) const;
  /// all(), split at commas. An empty item is an error.
  [[nodiscard]] std::vector<std::string> list(std::string_view name) const;
  [[nodiscard]] std::optional<uint64_t> count(std::string_view name, Range range = {}) const;
  [[nodiscard]] std::optional<uint64_t> size(std::string_view name, Range range = {}) const;
  [[nodiscard]] std::optional<std::chrono::nanoseconds> duration(std::string_view name) const;

  /// The words after `--`.
  [[nodiscard]] const std::vector<std::string>& launched() const { return launched_; }
  /// What the target options name. `launched` is the target of the command after `--`, if any.
  [[nodiscard]] Target target(const std::optional<Target>& launched = {}) const;
  /// From --format, else from the output file's ending, else text.
  [[nodiscard]] FormatChoice format_choice() const;
  [[nodiscard]] Format format() const { return format_choice().format; }

  /// Gives an option the values that the user did not, for a caller that drives a collector.
  void set(std::string_view name, std::vector<std::string> values);

 private:
  explicit CommandLine(const CommandSpec& command) : command_(&command) {}
  void take_positionals(const std::vector<std::string>& words);
  void check() const;

  const CommandSpec* command_;
  std::map<std::string, std::vector<std::string>, std::less<>> values_;
  std::vector<std::string> launched_;
};

/// Throws, with near matches, if there is no such command.
const CommandSpec& find_command(std::string_view name,
                                std::span<const CommandSpec> known = commands());

}  // namespace perfhook::cli
