#include <rapidcheck.h>
#include <perfhook/cpu_set.hpp>

#include "support/expect.hpp"

namespace perfhook {
namespace {

TEST(CpuSet, ReadsSparseListsThatLackCpuZero) {
  const CpuSet cpus = CpuSet::parse("8,2-4,3\n");
  EXPECT_EQ(cpus, (CpuSet{2, 3, 4, 8}));
  EXPECT_EQ(cpus.to_string(), "2-4,8");
  EXPECT_EQ(cpus.index_of(8), 3U);
  EXPECT_FALSE(cpus.contains(0));
}

TEST(CpuSet, IntersectsAndSubtracts) {
  EXPECT_EQ(CpuSet::parse("0-5") & CpuSet::parse("4-9"), (CpuSet{4, 5}));
  EXPECT_EQ(CpuSet::parse("0-5") - CpuSet::parse("2-9"), (CpuSet{0, 1}));
}

TEST(CpuSet, RefusesWhatIsNoList) {
  for (const char* list : {"a", "1,", "3-1", "-1", "1-2-3", "0-65536", "99999999999", "0x1"}) {
    EXPECT_ERROR(CpuSet::parse(list), invalid_argument, list, "0-3,8");
  }
  EXPECT_ERROR(CpuSet{-1}, invalid_argument, "-1 is not a CPU number");
}

TEST(CpuSet, AnySetSurvivesPrintingAndParsing) {
  EXPECT_TRUE(rc::check([](const std::vector<uint8_t>& numbers) {
    const CpuSet cpus{std::vector<int>(numbers.begin(), numbers.end())};
    RC_ASSERT(CpuSet::parse(cpus.to_string()) == cpus);
  }));
}

}  // namespace
}  // namespace perfhook
