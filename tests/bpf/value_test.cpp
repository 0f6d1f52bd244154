#include <perfhook/bpf.hpp>

#include "support/expect.hpp"

namespace perfhook::bpf {
namespace {

using Record = Value::Record;

TEST(Value, KeepsIntegersExactAndOrdersThemAcrossSigns) {
  EXPECT_EQ(Value(UINT64_MAX).to_string(), "18446744073709551615");
  EXPECT_LT(Value(-1), Value(UINT64_MAX));
  EXPECT_EQ(Value(7), Value(7U));
  EXPECT_ERROR(Value(-1).as_unsigned(), invalid_argument, "-1 is not an unsigned");
  EXPECT_ERROR(Value(UINT64_MAX).as_signed(), invalid_argument, "is not a signed");
  EXPECT_ERROR(Value(Record{{"count", 1}}).at("cuont"), not_found, "'cuont'", "count");
}

TEST(Value, AddsFieldByFieldAndMakesNullOfWhatHasNoSum) {
  Value sum = Record{{"n", 1U}, {"a", Value::List{1, 2}}, {"name", ""}, {"state", "on"}};
  sum += Record{{"n", 2U}, {"a", Value::List{10, -20}}, {"name", "x"}, {"state", "off"}};
  EXPECT_EQ(sum.to_string(), "{n: 3, a: [11, -18], name: 'x', state: null}");
  EXPECT_TRUE((Value(UINT64_MAX) += 1).is_null());
}

TEST(Value, SubtractedSnapshotsHoldOnlyWhatChanged) {
  const auto earlier = merge_rows({{"same", 1U}, {"rose", 2U}, {"fell", 9U}, {"gone", 4U}});
  const auto now =
      merge_rows({{"same", 1U}, {"rose", 2U}, {"rose", 5U}, {"fell", 6U}, {"new", 8U}});
  EXPECT_EQ(subtract_rows(now, earlier), (std::vector<Row>{{"fell", -3}, {"new", 8}, {"rose", 5}}));
}

}  // namespace
}  // namespace perfhook::bpf
