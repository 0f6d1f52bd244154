#pragma once

#include <perfhook/error.hpp>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "frame/command_line.hpp"

namespace perfhook::serve {

struct CollectorConfig {
  std::string name;
  std::vector<std::string> args;
  uint64_t max_series = 10'000;

  bool operator==(const CollectorConfig&) const = default;
};

struct ProfileConfig {
  std::vector<std::string> args{"profile"};
  uint64_t max_seconds = 60;
  uint64_t max_concurrent = 1;
};

struct Config {
  std::vector<CollectorConfig> collectors;
  /// Empty if profiles are turned off.
  std::optional<ProfileConfig> profile = ProfileConfig{};
};

/// Checks every key and command line. An error starts with `source`, and names the line or key.
Config parse_config(std::string_view text, const std::string& source);

Config read_config(const std::string& path);

/// The command line of a collector or profile. Throws for what only a terminal run can have.
cli::CommandLine parse_served_line(const std::vector<std::string>& args);

/// Whether a failure to attach is the config's fault. An absent target is not: it may yet appear.
bool is_config_mistake(const Error& error, bool target_exists);

}  // namespace perfhook::serve
