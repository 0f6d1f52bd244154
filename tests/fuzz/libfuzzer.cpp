// The entry points of libFuzzer, for a program that holds one parser.

#include <cstdint>
#include <fstream>

#include "fuzz/parser.hpp"

// NOLINTBEGIN(readability-identifier-naming)

/// Writes the seeds into the corpus, which is the last argument.
extern "C" int LLVMFuzzerInitialize(const int* argc, char*** argv) {
  const std::string corpus = (*argv)[*argc - 1];
  size_t number = 0;
  for (const std::string& seed : perfhook::fuzz::parsers().at(0).seeds()) {
    std::ofstream{corpus + "/seed-" + std::to_string(++number), std::ios::binary} << seed;
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  perfhook::fuzz::feed(perfhook::fuzz::parsers().at(0),
                       {reinterpret_cast<const char*>(data), size});
  return 0;
}

// NOLINTEND(readability-identifier-naming)
