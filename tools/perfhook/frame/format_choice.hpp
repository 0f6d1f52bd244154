#pragma once

#include <optional>
#include <string>

#include "frame/command_spec.hpp"

namespace perfhook::cli {

struct FormatChoice {
  Format format;
  /// Set if the format is text only because the file's ending is unknown.
  std::optional<std::string> note;
};

/// The format called `name`, else the one that the ending of `path` stands for, in either case,
/// else text. Throws for an ending that promises a format which this command cannot write.
FormatChoice choose_format(const CommandSpec& command, const std::optional<std::string>& name,
                           const std::string& path);

}  // namespace perfhook::cli
