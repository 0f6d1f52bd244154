#pragma once

#include <perfhook/count.hpp>
#include <perfhook/event.hpp>

#include <optional>
#include <string>

namespace perfhook::detail {

/// A sentence on why a group of `size` events has no estimate although it was enabled, if so.
std::optional<std::string> explain_missing_count(const Event& leader, size_t size,
                                                 const Count& count);

}  // namespace perfhook::detail
