#pragma once

#include <span>
#include <string>
#include <string_view>

namespace perfhook {

/// A hint for a misspelt name, "did you mean 'cycles' or 'bus-cycles'?", from the closest of
/// `known`. Gives `otherwise` if none is close.
[[nodiscard]] std::string suggest(std::string_view name, std::span<const std::string> known,
                                  std::string_view otherwise = {});

}  // namespace perfhook
