#pragma once

#include <cstdlib>

namespace perfhook::test {

/// Whether PERFHOOK_TEST_IN_FULL asks for the long form of a test that otherwise tries a sample.
inline bool runs_in_full() { return std::getenv("PERFHOOK_TEST_IN_FULL") != nullptr; }

}  // namespace perfhook::test
