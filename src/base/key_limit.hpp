#pragma once

#include <perfhook/error.hpp>

#include <cstdint>

#include "base/text.hpp"

namespace perfhook::detail {

/// The most keys or stacks that a built-in measurement holds between two drains.
constexpr uint32_t most_measured_keys = 4U << 20;

inline uint64_t checked_max_keys(uint64_t keys) {
  if (keys >= 1 && keys <= most_measured_keys) return keys;
  throw Error(ErrorKind::invalid_argument, formatted("cannot make room for {} keys", keys),
              formatted("give from 1 to {}", most_measured_keys));
}

}  // namespace perfhook::detail
