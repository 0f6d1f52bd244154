#include <malloc.h>

#include <cstdio>
#include <thread>

#include "stress/attach_paths.hpp"
#include "support/feature.hpp"
#include "support/holdings.hpp"
#include "support/long_form.hpp"

// Defined by a sanitizer, whose allocator mallinfo2() does not see.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" [[gnu::weak]] size_t __sanitizer_get_current_allocated_bytes();

namespace perfhook::test {
namespace {

int64_t heap_bytes_in_use() {
  const struct mallinfo2 heap = mallinfo2();
  return static_cast<int64_t>(__sanitizer_get_current_allocated_bytes != nullptr
                                  ? __sanitizer_get_current_allocated_bytes()
                                  : heap.uordblks + heap.hblkhd);
}

// Freed blocks in a thread's cache pass for used until it ends.
void cycle_in_a_thread(int cycles, const Attach& attach, Stage& stage, uint64_t rounds) {
  std::thread{[&] {
    ASSERT_NO_THROW({
      for (int i = 1; i < cycles; ++i) attach();
      const RoundCount count = attach();
      stage.play();
      EXPECT_EQ(count(), rounds);
    });
  }}.join();
}

using Cycles = testing::TestWithParam<AttachPath>;

TEST_P(Cycles, LeaveDescriptorsMappingsAndTheHeapAsTheyWere) {
  const AttachPath& path = GetParam();
  const int cycles = runs_in_full() ? (path.is_slow ? 200 : 10'000) : (path.is_slow ? 2 : 40);
  if (path.feature != nullptr) {
    REQUIRE_FEATURE(path.feature);
  }
  on_stage([&](Stage& stage) {
    const Attach attach = path.prepare(stage);
    cycle_in_a_thread(1, attach, stage, path.rounds);
    const std::set<std::string> held = holdings();
    const int64_t before = heap_bytes_in_use();
    cycle_in_a_thread(cycles, attach, stage, path.rounds);
    const int64_t growth = heap_bytes_in_use() - before;

    std::printf("%d cycles; the heap grew by %ld bytes\n", cycles, growth);
    // The allocator's own records vary a little. A block lost in each of 32 cycles is as much.
    EXPECT_LT(growth, 1024);
    EXPECT_EQ(holdings(), held);
    EXPECT_FALSE(stage.play()) << "a probe is left";
  });
}

INSTANTIATE_TEST_SUITE_P(Each, Cycles, testing::ValuesIn(attach_paths()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace perfhook::test
