#include "frame/quantity.hpp"
#include "fuzz/parser.hpp"

namespace perfhook::fuzz {
namespace {

bool read_quantity(std::string_view input) {
  if (input.empty()) return false;
  const std::string_view text = input.substr(1);
  const cli::Range range{3, 1ULL << 50};
  const auto parse = [&](std::string_view number) -> uint64_t {
    if (input[0] == 'c') return cli::parse_count(number, "count", range);
    if (input[0] == 's') return cli::parse_size(number, "size", range);
    return cli::parse_duration(number, "time").count();
  };
  const uint64_t amount = parse(text);
  require(text.find_first_of("+- ") == std::string_view::npos, "a sign or a blank is refused");
  const bool is_time = input[0] != 'c' && input[0] != 's';
  require(is_time ? amount != 0 : amount >= range.least && amount <= range.most, "it is in range");
  require(surely("its digits parse",
                 [&] { return parse(std::to_string(amount) + (is_time ? "ns" : "")); }) == amount,
          "its digits mean the same");
  return true;
}

// The first letter says whether a count, a size or a time follows.
const Listed quantities{
    {"quantities", read_quantity,
     [] { return Seeds{"c1000", "c2.5M", "s256KiB", "s0.5G", "t500ms", "t1.25", "t87600h"}; }}};

}  // namespace
}  // namespace perfhook::fuzz
