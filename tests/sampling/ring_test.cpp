#include "perf/ring.hpp"

#include <sys/mman.h>
#include <unistd.h>
#include <perfhook/record.hpp>

#include <deque>
#include <random>

#include "sampling/allocations.hpp"
#include "sampling/record_bytes.hpp"
#include "support/expect.hpp"

namespace perfhook::detail {
namespace {

using test::as_text;
using test::RecordBytes;
using Bytes = std::span<const std::byte>;

constexpr RecordLayout time_and_raw{.sample_type = PERF_SAMPLE_TIME | PERF_SAMPLE_RAW};

RecordBytes sample_of(uint64_t time, std::string_view raw) {
  return RecordBytes{PERF_RECORD_SAMPLE}
      .words({time})
      .ints({static_cast<uint32_t>(raw.size())})
      .text(raw);
}

/// The kernel's end of a one-page ring.
class RingWriter {
 public:
  explicit RingWriter(uint64_t start = 0) {
    if (ftruncate(file_.get(), static_cast<off_t>(2 * size_)) != 0) abort();
    memory_ = map();
    control().data_head = control().data_tail = start;
  }

  Ring reader() { return Ring{map()}; }
  perf_event_mmap_page& control() {
    return *reinterpret_cast<perf_event_mmap_page*>(memory_.bytes().data());
  }
  bool write(Bytes record) {
    if (control().data_head + record.size() - control().data_tail >= size_) return false;
    for (const std::byte byte : record)
      memory_.bytes()[size_ + control().data_head++ % size_] = byte;
    return true;
  }

 private:
  sys::Mapping map() { return {file_.get(), 2 * size_, PROT_READ | PROT_WRITE}; }

  size_t size_ = sys::page_size();
  sys::Fd file_{memfd_create("ring", MFD_CLOEXEC)};
  sys::Mapping memory_;
};

TEST(Ring, ARecordSplitAtEveryPositionOfTheEndParsesWhole) {
  std::string raw;
  while (raw.size() < 1004) raw += static_cast<char>(raw.size() % 251);
  const RecordBytes record = sample_of(77, raw);
  for (size_t before_end = 0; before_end <= record.bytes().size(); before_end += 8) {
    RingWriter kernel{sys::page_size() - before_end};
    Ring ring = kernel.reader();
    kernel.write(record.bytes());
    const size_t count = ring.drain([&](Bytes bytes) {
      const Record parsed = Record::parse(bytes, time_and_raw);
      EXPECT_EQ(parsed.time(), 77);
      EXPECT_EQ(as_text(parsed.sample()->raw()), raw) << before_end;
    });
    EXPECT_EQ(count, 1);
  }
}

TEST(Ring, AWriterThatTakesAllFreeRoomNeverChangesARecordInUse) {
  std::mt19937 random{1};  // NOLINT(cert-msc*): the same cases on every run
  RingWriter kernel;
  Ring ring = kernel.reader();
  std::deque<std::string> expected;
  const auto fill = [&] {
    while (true) {
      const std::string raw(4 + 8 * (random() % 40), static_cast<char>(random()));
      if (!kernel.write(sample_of(0, raw).bytes())) return;
      expected.push_back(raw);
    }
  };
  fill();
  for (int round = 0; round < 100; ++round) {
    const size_t waiting = expected.size();
    const size_t count = ring.drain([&](Bytes bytes) {
      fill();
      ASSERT_EQ(as_text(Record::parse(bytes, time_and_raw).sample()->raw()), expected.front());
      expected.pop_front();
    });
    ASSERT_EQ(count, waiting);
  }
}

TEST(Ring, GoesOnWithTheNextRecordAfterACallbackThrows) {
  RingWriter kernel;
  Ring ring = kernel.reader();
  for (const uint64_t time : {1, 2}) kernel.write(sample_of(time, "data").bytes());
  EXPECT_THROW(ring.drain([](Bytes) { throw std::domain_error("stop"); }), std::domain_error);
  EXPECT_EQ(Record::parse(ring.front(), time_and_raw).time(), 2);
}

TEST(Ring, ReadsAndParsesWithoutAllocating) {
  RingWriter kernel;
  Ring ring = kernel.reader();
  const RecordBytes record = sample_of(1, "twenty bytes of data");
  const size_t before = test::allocations_so_far();
  uint64_t sum = 0;
  for (int i = 0; i < 1000; ++i) {
    kernel.write(record.bytes());
    ring.drain([&](Bytes bytes) { sum += Record::parse(bytes, time_and_raw).time(); });
  }
  EXPECT_EQ(test::allocations_so_far(), before);
  EXPECT_EQ(sum, 1000);
  EXPECT_GT(before, 0);
}

TEST(Ring, ARecordOfNoLengthIsAnErrorAndNotAnEndlessLoop) {
  RingWriter kernel;
  Ring ring = kernel.reader();
  kernel.control().data_head = 64;
  EXPECT_ERROR(ring.drain([](Bytes) {}), failed, "record of 0 bytes");
  EXPECT_TRUE(ring.empty());
}

TEST(Ring, SizesAreRoundedUpAndLimited) {
  EXPECT_EQ(ring_size_for(1), sys::page_size());
  EXPECT_EQ(ring_size_for(100'000), 131'072);
  EXPECT_ERROR(ring_size_for(SIZE_MAX), invalid_argument, "too large", "1 GiB");
}

}  // namespace
}  // namespace perfhook::detail
