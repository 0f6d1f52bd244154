// The life cycle that all measurements share.

#include <perfhook/bpf.hpp>

#include "counting/calls.hpp"
#include "measure/frame/measurement_impl.hpp"
#include "support/expect.hpp"
#include "support/process.hpp"

namespace perfhook::test {
namespace {

bpf::Object load_turn_counter() {
  auto spec = bpf::ObjectSpec::open(asset("probe_scoped.bpf.o"));
  return spec.keep_only(std::vector<std::string>{"on_turn"}).prepare_for(Target{}).load();
}

bpf::Attachment attach_turn_counter(const bpf::Object& object) {
  return bpf::Syscall{"getppid"}.target(Target{}).attach(object);
}

// `drained` drains the measurement, and gives the calls of getppid in that.
void expect_life_cycle(bpf::Measurement& measurement, const std::function<uint64_t()>& drained) {
  call_getppid(30);
  measurement.poll();
  measurement.refresh();
  EXPECT_EQ(drained(), 30U);
  call_getppid(12);
  measurement.stop();
  call_getppid(500);
  measurement.stop();
  EXPECT_EQ(drained(), 12U);
  EXPECT_EQ(drained(), 0U);
  EXPECT_EQ(measurement.fd(), -1);
  EXPECT_EQ(measurement.loss().get(Loss::Kind::map_full), 0U);
}

TEST(MeasurementLive, EachKindGivesEveryCallOnceAndNoneAfterItsStop) {
  const bpf::Hook hook = bpf::Hook::parse("syscall:getppid");
  bpf::HitCount hits{hook, {.target = Target{}}};
  expect_life_cycle(hits, [&] {
    const auto rows = hits.drain();
    return rows.empty() ? 0 : rows.front().value.as_unsigned();
  });

  bpf::Latency latency{hook, {.target = Target{}}};
  expect_life_cycle(latency, [&] {
    const auto calls = latency.drain();
    return calls.empty() ? 0 : calls.front().times().count();
  });

  bpf::Attribution credits{{{getppid_calls()}}, {.target = Target{}}};
  expect_life_cycle(credits, [&] {
    const auto shares = credits.drain();
    return shares.empty() ? 0 : shares.front().counts().front().scaled().value();
  });
  EXPECT_THROW(credits.enable(), Error);

  const bpf::Object object = load_turn_counter();
  bpf::ObjectMeasurement turns{object, {object.raw_aggregate("turns")}};
  turns.add(attach_turn_counter(object));
  expect_life_cycle(turns, [&] {
    uint64_t calls = 0;
    for (const bpf::Tally& tally : turns.drain()) {
      for (const bpf::Row& row : tally.rows()) calls += row.value.as_unsigned();
    }
    return calls;
  });
}

struct FailsAtEveryThirdEntry final : bpf::Measurement::Impl {
  FailsAtEveryThirdEntry() {
    aggregates = {object.raw_aggregate("turns")};
    include(attached);
  }
  void absorb(size_t /*aggregate*/, const bpf::Tally& tally, size_t entry) override {
    if (++tries % 3 == 0) throw Error(ErrorKind::limit_reached, "no descriptor is left", "");
    calls += bpf::detail::read_plain<uint64_t>(tally.sums(entry).data());
  }

  bpf::Object object = load_turn_counter();
  bpf::Attachment attached = attach_turn_counter(object);
  int tries = 0;
  uint64_t calls = 0;
};

TEST(MeasurementLive, AFailureToNameAnEntryLosesAndRepeatsNothing) {
  FailsAtEveryThirdEntry measurement;
  call_getppid(100);
  EXPECT_THROW(measurement.collect(), Error);
  EXPECT_EQ(measurement.calls, 40U);
  call_getppid(1000);
  measurement.stop();
  // Eight entries are left, and each try takes two.
  for (int i = 0; i < 3; ++i) EXPECT_THROW(measurement.collect(), Error);
  EXPECT_FALSE(measurement.is_spent());
  measurement.collect();
  EXPECT_TRUE(measurement.is_spent());
  EXPECT_EQ(measurement.calls, 1100U);
}

}  // namespace
}  // namespace perfhook::test
