#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace perfhook::sys {

/// Where the first file system of this type is mounted, if it has that option when one is given.
std::optional<std::string> find_mount(std::string_view type, std::string_view option = {});

}  // namespace perfhook::sys
