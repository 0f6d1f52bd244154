#include <gtest/gtest.h>

#include <random>

#include "fuzz/parser.hpp"

namespace perfhook::fuzz {
namespace {

class Mutator {
 public:
  explicit Mutator(Seeds seeds) : seeds_(std::move(seeds)) {}

  std::string next() {
    std::string input = any_seed();
    for (size_t edits = 1 + below(1 + below(6)); edits > 0 && !input.empty(); --edits) edit(input);
    return input;
  }

 private:
  size_t below(size_t bound) { return random_() % bound; }
  const std::string& any_seed() { return seeds_[below(seeds_.size())]; }

  void edit(std::string& input) {
    const size_t at = below(input.size());
    const size_t length = std::min(1 + below(8), input.size() - at);
    const std::string& other = any_seed();
    const std::string piece = other.substr(below(other.size()), length);
    switch (below(8)) {
      case 0:
        input.erase(at, length);
        break;
      case 1:
        input.insert(at, piece);
        break;
      case 2:
        input.replace(at, piece.size(), piece);
        break;
      case 3:
        input.replace(at, length, length, "\0\xff\x7f\x39"[below(4)]);
        break;
      case 4:
        input[at] = static_cast<char>(random_());
        break;
      default:
        input[at] = static_cast<char>(input[at] ^ 1 << below(3));
    }
  }

  Seeds seeds_;
  std::mt19937_64 random_{1};  // NOLINT(cert-msc*): the same cases on every run
};

class AnyParser : public testing::TestWithParam<size_t> {};

TEST_P(AnyParser, TakesItsSeedsAndKeepsItsPropertiesAsTheyChange) {
  const Parser& parser = parsers().at(GetParam());
  const Seeds seeds = parser.seeds();
  for (const std::string& seed : seeds) {
    ASSERT_TRUE(parser.read(seed)) << testing::PrintToString(seed);
  }
  constexpr size_t rounds = 500;
  size_t accepted = 0;
  Mutator mutator{seeds};
  for (size_t round = 0; round < rounds; ++round) {
    const std::string input = mutator.next();
    // A block of just this size, so that a sanitizer sees a read of one byte more.
    const std::vector<char> exact(input.begin(), input.end());
    ASSERT_NO_THROW(accepted += feed(parser, {exact.data(), exact.size()}) ? 1 : 0)
        << testing::PrintToString(input);
  }
  EXPECT_GT(accepted, rounds / 100);
  EXPECT_LT(accepted, rounds - rounds / 100);
}

INSTANTIATE_TEST_SUITE_P(Mutations, AnyParser, testing::Range(size_t{0}, parsers().size()),
                         [](const auto& test) { return std::string(parsers()[test.param].name); });

}  // namespace
}  // namespace perfhook::fuzz
