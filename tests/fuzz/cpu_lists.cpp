#include <perfhook/cpu_set.hpp>

#include <algorithm>

#include "fuzz/parser.hpp"

namespace perfhook::fuzz {
namespace {

bool read_cpu_list(std::string_view input) {
  const CpuSet set = CpuSet::parse(input);
  require(std::adjacent_find(set.begin(), set.end(), std::greater_equal{}) == set.end(),
          "the CPUs rise");
  require(set.empty() || (*set.begin() >= 0 && *(set.end() - 1) <= 65535), "they are in range");
  require(surely("its text parses", [&] { return CpuSet::parse(set.to_string()); }) == set,
          "its text means the same");
  return true;
}

const Listed cpu_lists{{"cpu_lists", read_cpu_list, [] {
                          return Seeds{"0", "0-3,8\n", "7, 1 - 2,2-9", "65530-65535"};
                        }}};

}  // namespace
}  // namespace perfhook::fuzz
