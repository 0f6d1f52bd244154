#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace perfhook::serve {

/// Empty if memory is short.
std::optional<std::string> gzip(std::string_view plain);

}  // namespace perfhook::serve
