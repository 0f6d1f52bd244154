#include <bpf/btf.h>
#include <perfhook/bpf.hpp>

#include "bpf/value/layout.hpp"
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

class OddBtf : public testing::Test {
 protected:
  // A union of `width` members of type `inner`.
  int wrap(int inner, int width, uint32_t bit_offset = 0) {
    const int id = btf__add_union(types_.get(), "wrapper", 1);
    for (int i = 0; i < width; ++i) EXPECT_EQ(btf__add_field(types_.get(), "x", inner, 0, 0), 0);
    btf_members(btf__type_by_id(types_.get(), id))->offset = bit_offset;
    return id;
  }

  int nest(int levels, int width) {
    int id = byte_;
    for (int level = 0; level < levels; ++level) id = wrap(id, width);
    return id;
  }

  [[nodiscard]] Value decode(int id) const {
    return Type{detail::read_layout(types_.get(), id, 1)}.decode(std::array{std::byte{0xab}});
  }

  std::unique_ptr<btf, void (*)(btf*)> types_{btf__new_empty(), btf__free};
  int byte_ = btf__add_int(types_.get(), "byte", 1, 0);
};

TEST_F(OddBtf, TypesThatNestTooDeeplyAreRefused) {
  EXPECT_EQ(decode(nest(32, 1)).kind(), Value::Kind::record);
  EXPECT_ERROR(decode(nest(33, 1)), invalid_argument, "'wrapper': it nests too deeply", "32");
  EXPECT_ERROR(decode(nest(100'000, 1)), invalid_argument, "nests too deeply");
}

TEST_F(OddBtf, TypesThatWouldFillTheMemoryAreRefused) {
  const int wide = wrap(byte_, 60'000);
  const auto first_alias = static_cast<int>(btf__type_cnt(types_.get()));
  for (int i = 0; i < 60; ++i) btf__add_typedef(types_.get(), "alias", wide);
  const int all = btf__add_union(types_.get(), "all", 1);
  for (int i = 0; i < 60; ++i) btf__add_field(types_.get(), "x", first_alias + i, 0, 0);
  EXPECT_ERROR(decode(all), invalid_argument, "'all': it has too many parts", "64 MiB");
}

TEST_F(OddBtf, TypesWithTooManyValuesDecodeAsHex) {
  EXPECT_EQ(decode(nest(30, 4)), Value("ab")) << "4^30 values in one byte";
}

TEST_F(OddBtf, MalformedTypesDecodeAsHex) {
  const auto next_id = static_cast<int>(btf__type_cnt(types_.get()));
  EXPECT_EQ(decode(wrap(next_id, 2)), Value("ab")) << "it holds itself";
  EXPECT_EQ(decode(wrap(9999, 1)), Value("ab")) << "its member's type is missing";
  EXPECT_EQ(decode(wrap(byte_, 1, 8)), Value("ab")) << "its member lies outside it";
}

}  // namespace
}  // namespace perfhook::bpf
