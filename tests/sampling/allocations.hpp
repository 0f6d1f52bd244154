#pragma once

#include <cstddef>

namespace perfhook::test {

/// How often this thread has called operator new.
size_t allocations_so_far();

}  // namespace perfhook::test
