#pragma once

#include <span>
#include <string>
#include <vector>

#include "frame/command_spec.hpp"

namespace perfhook::cli {

struct ScannedWords {
  std::vector<std::vector<std::string>> values;  ///< For each option, in the order given.
  std::vector<std::string> rest;                 ///< Positionals and unknown options.
};

/// Sorts words among options. It checks only that each value is there.
ScannedWords scan_options(std::span<const Option> options, std::span<const std::string> words);

}  // namespace perfhook::cli
