#pragma once

#include <perfhook/bpf/object.hpp>

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "frame/command_line.hpp"

// The options of `run` that name something in the object.

namespace perfhook::cli {

struct Assignment {
  std::string name;
  std::string value;
};

/// Each NAME=VALUE given to the option, split at the first '='.
std::vector<Assignment> assignments(const CommandLine& line, std::string_view option);

/// The same where a name may come only once.
std::vector<Assignment> unique_assignments(const CommandLine& line, std::string_view option);

/// Each throws not_found, with near matches and the names that exist.
const bpf::HandlerInfo& find_handler(std::span<const bpf::HandlerInfo> handlers,
                                     std::string_view name);
const bpf::MapInfo& find_map(std::span<const bpf::MapInfo> maps, std::string_view name);

}  // namespace perfhook::cli
