#include <sys/mman.h>
#include <sys/sysmacros.h>
#include <perfhook/record.hpp>

#include <random>

#include "sampling/record_bytes.hpp"
#include "support/expect.hpp"

namespace perfhook {
namespace {

using test::as_text;
using test::numbers;
using test::RecordBytes;
using Numbers = std::vector<uint64_t>;

constexpr RecordLayout every_field{.sample_type = (PERF_SAMPLE_CGROUP << 1) - 1 - PERF_SAMPLE_AUX,
                                   .read_format = PERF_FORMAT_MAX - 1,
                                   .branch_sample_type = PERF_SAMPLE_BRANCH_HW_INDEX,
                                   .sample_regs_user = 0b1'1000'0001,
                                   .sample_regs_intr = 0b11,
                                   .sample_id_all = true};

constexpr uint64_t load_from_remote_l3 = PERF_MEM_S(OP, LOAD) | PERF_MEM_S(LVL, HIT) |
                                         PERF_MEM_S(LVLNUM, L3) | PERF_MEM_S(REMOTE, REMOTE);

RecordBytes full_sample() {
  RecordBytes record{PERF_RECORD_SAMPLE, PERF_RECORD_MISC_KERNEL | PERF_RECORD_MISC_EXACT_IP};
  record.words({99, 0x1234}).ints({10, 11}).words({5000, 0xdada, 99, 98}).ints({3, 0}).words({250});
  record.words({2, 70, 60, 1000, 99, 0, 2000, 100, 0});
  record.words({6, PERF_CONTEXT_KERNEL, 0xa1, 0xa2, PERF_CONTEXT_USER, 0xb1, PERF_CONTEXT_KERNEL});
  record.ints({4}).text("data");
  record.words({2, 31, 0x10, 0x20, 1 | 17 << 4, 0x30, 0x40, 0});
  record.words({PERF_SAMPLE_REGS_ABI_64, 100, 107, 108});
  record.words({16}).text("stack...unfilled").words({8});
  record.words({42, load_from_remote_l3, 0, PERF_SAMPLE_REGS_ABI_64, 1, 2, 0xf000, 777});
  return record;
}

RecordBytes with_trailer(RecordBytes record) {
  return record.ints({20, 21}).words({6000, 99, 98}).ints({5, 0}).words({99});
}

RecordBytes mapping(uint32_t type, uint16_t misc = 0) {
  return RecordBytes{type, misc}.ints({10, 11}).words({0x7000, 0x2000, 0x1000});
}

RecordBytes mapping_with_build_id(uint32_t size) {
  return with_trailer(mapping(PERF_RECORD_MMAP2, PERF_RECORD_MISC_MMAP_BUILD_ID)
                          .ints({size})
                          .text("0123456789abcdefghij")
                          .ints({PROT_EXEC, MAP_PRIVATE})
                          .name("/bin/app"));
}

TEST(Record, GivesEveryFieldOfASampleAtAnyAlignment) {
  const std::string shifted = "x" + std::string(as_text(full_sample().bytes()));
  const Record record = Record::parse(std::as_bytes(std::span{shifted}).subspan(1), every_field);
  ASSERT_NE(record.sample(), nullptr);
  const Sample& s = *record.sample();
  EXPECT_EQ((Numbers{s.ip(), s.time(), s.period()}), (Numbers{0x1234, 5000, 250}));
  EXPECT_EQ((std::vector{s.pid(), s.tid(), s.cpu()}), (std::vector{10, 11, 3}));
  EXPECT_TRUE(s.in_kernel() && s.is_exact());
  EXPECT_EQ(s.address(), 0xdada);
  EXPECT_EQ(numbers(s.values()), (Numbers{1000, 2000}));
  EXPECT_EQ(numbers(s.kernel_frames()), (Numbers{0xa1, 0xa2}));
  EXPECT_EQ(numbers(s.user_frames()), (Numbers{0xb1, PERF_CONTEXT_KERNEL}));
  EXPECT_EQ(as_text(s.raw()), "data");
  ASSERT_EQ(s.branches().size(), 2);
  EXPECT_EQ((Numbers{s.branches()[1].from(), s.branches()[1].to()}), (Numbers{0x30, 0x40}));
  EXPECT_EQ(s.branches()[0].mispredicted(), true);
  EXPECT_EQ(s.branches()[0].cycles(), 17);
  EXPECT_FALSE(s.branches()[1].mispredicted() || s.branches()[1].cycles());
  EXPECT_EQ(s.user_register(7), 107);
  EXPECT_FALSE(s.user_register(1) || s.user_register(64));
  EXPECT_EQ(as_text(s.user_stack()), "stack...");
  EXPECT_EQ(s.weight(), 42);
  EXPECT_EQ(s.data_source()->bits(), load_from_remote_l3);
  EXPECT_EQ(s.cgroup(), 777);
}

TEST(Record, LeavesEmptyWhatAKernelThreadOrTheLayoutLacks) {
  const RecordLayout layout{.sample_type = PERF_SAMPLE_READ | PERF_SAMPLE_REGS_USER |
                                           PERF_SAMPLE_STACK_USER | PERF_SAMPLE_WEIGHT_STRUCT,
                            .read_format = PERF_FORMAT_TOTAL_TIME_ENABLED,
                            .sample_regs_user = 1,
                            .sample_period = 1000};
  const auto bytes = RecordBytes{PERF_RECORD_SAMPLE}.words({7, 70, 0, 0}).ints({42, 5});
  const Sample s = *Record::parse(bytes.bytes(), layout).sample();
  EXPECT_EQ(numbers(s.values()), Numbers{7});
  EXPECT_EQ(s.period(), 1000);
  EXPECT_EQ(s.weight(), 42);
  EXPECT_EQ(s.tid(), -1);
  EXPECT_FALSE(s.user_register(0) || s.address() || s.cgroup() || s.data_source());
  EXPECT_TRUE(s.user_stack().empty());
}

TEST(Record, DecodesOldAndNewDataSources) {
  const DataSource numbered{load_from_remote_l3};
  EXPECT_TRUE(numbered.is_load() && !numbered.is_store() && numbered.is_remote());
  EXPECT_EQ(numbered.level(), DataSource::Level::l3);
  EXPECT_EQ(numbered.hit(), true);
  const DataSource old{PERF_MEM_S(OP, STORE) | PERF_MEM_S(LVL, MISS) | PERF_MEM_S(LVL, L1)};
  EXPECT_TRUE(old.is_store() && !old.is_remote());
  EXPECT_EQ(old.level(), DataSource::Level::l1);
  EXPECT_EQ(old.hit(), false);
  const DataSource absent{PERF_MEM_S(LVL, NA) | PERF_MEM_S(LVLNUM, NA)};
  EXPECT_EQ(absent.level(), DataSource::Level::unknown);
  EXPECT_EQ(absent.hit(), std::nullopt);
}

TEST(Record, ReadsAllThreeFormsOfAMapping) {
  const auto old =
      with_trailer(mapping(PERF_RECORD_MMAP, PERF_RECORD_MISC_MMAP_DATA).name("//anon"));
  const Record record = Record::parse(old.bytes(), every_field);
  EXPECT_EQ((std::vector{record.pid(), record.tid(), record.cpu()}), (std::vector{20, 21, 5}));
  EXPECT_EQ(record.time(), 6000);
  MmapRecord m = record.mmap().value();
  EXPECT_EQ((Numbers{m.address(), m.size(), m.offset()}), (Numbers{0x7000, 0x2000, 0x1000}));
  EXPECT_EQ(m.path(), "//anon");
  EXPECT_FALSE(m.is_executable() || m.inode() || m.protection());

  const auto by_inode =
      mapping(PERF_RECORD_MMAP2).ints({8, 1}).words({555, 0}).ints({5, 2}).name("/bin/app");
  m = Record::parse(by_inode.bytes(), {}).mmap().value();
  EXPECT_EQ((Numbers{*m.device(), *m.inode(), *m.protection(), *m.flags()}),
            (Numbers{makedev(8, 1), 555, 5, 2}));
  EXPECT_TRUE(m.is_executable() && m.build_id().empty());

  const auto by_build_id = mapping_with_build_id(16);
  m = Record::parse(by_build_id.bytes(), every_field).mmap().value();
  EXPECT_EQ(as_text(m.build_id()), "0123456789abcdef");
  EXPECT_EQ(m.path(), "/bin/app");
  EXPECT_FALSE(m.inode() || m.device());
}

TEST(Record, ReadsTheOtherKinds) {
  RecordBytes kept{0};
  const auto parse = [&](const RecordBytes& bytes) {
    kept = bytes;
    return Record::parse(kept.bytes(), {});
  };
  const CommRecord comm =
      *parse(RecordBytes{PERF_RECORD_COMM, PERF_RECORD_MISC_COMM_EXEC}.ints({1, 2}).name("sh"))
           .comm();
  EXPECT_TRUE(comm.pid() == 1 && comm.tid() == 2 && comm.name() == "sh" && comm.is_exec());

  const Record fork = parse(RecordBytes{PERF_RECORD_FORK}.ints({1, 2, 3, 4}).words({50}));
  const TaskRecord task = *fork.fork();
  EXPECT_EQ((std::vector{task.pid(), task.parent_pid(), task.tid(), task.parent_tid()}),
            (std::vector{1, 2, 3, 4}));
  EXPECT_TRUE(fork.time() == 50 && !fork.exit() && fork.sample() == nullptr);

  const SwitchRecord away =
      *parse(RecordBytes{PERF_RECORD_SWITCH_CPU_WIDE, PERF_RECORD_MISC_SWITCH_OUT}.ints({7, 8}))
           .context_switch();
  EXPECT_TRUE(away.is_out() && !away.is_preemption() && away.other_tid() == 8);
  EXPECT_FALSE(parse(RecordBytes{PERF_RECORD_SWITCH}).context_switch()->other_pid());

  EXPECT_EQ(parse(RecordBytes{PERF_RECORD_LOST}.words({99, 12})).lost()->count(), 12);
  EXPECT_EQ(parse(RecordBytes{PERF_RECORD_LOST_SAMPLES}.words({13})).lost()->count(), 13);
  EXPECT_TRUE(parse(RecordBytes{PERF_RECORD_THROTTLE}.words({1, 2, 3})).throttle()->is_stop());
  EXPECT_FALSE(parse(RecordBytes{PERF_RECORD_UNTHROTTLE}.words({1, 2, 3})).throttle()->is_stop());
}

TEST(Record, PassesUnknownKindsThrough) {
  const auto future = with_trailer(RecordBytes{50}.words({1}));
  const Record record = Record::parse(future.bytes(), every_field);
  EXPECT_EQ(record.type(), 50);
  EXPECT_EQ(record.time(), 6000);
  EXPECT_EQ(as_text(record.bytes()), as_text(future.bytes()));
  EXPECT_EQ(Record::parse(RecordBytes{68}.bytes(), every_field).type(), 68);
}

TEST(Record, RefusesLengthsThatLie) {
  const auto refuses = [](const RecordBytes& bytes, const RecordLayout& layout, const char* why) {
    EXPECT_ERROR(Record::parse(bytes.bytes(), layout), invalid_argument, why, "layout");
  };
  refuses(RecordBytes{PERF_RECORD_SAMPLE}.words({1ULL << 61, 1}),
          {.sample_type = PERF_SAMPLE_CALLCHAIN}, "ends inside a field");
  refuses(RecordBytes{PERF_RECORD_SAMPLE}.words({8, 0, 9}), {.sample_type = PERF_SAMPLE_STACK_USER},
          "stack dump");
  refuses(RecordBytes{PERF_RECORD_COMM}.ints({1, 2}).text("12345678"), {}, "no end");
  refuses(RecordBytes{PERF_RECORD_LOST}.words({1, 2}), every_field, "too short");
  refuses(mapping_with_build_id(21), every_field, "build id");
  const RecordBytes whole = full_sample();
  for (size_t size = 0; size < whole.bytes().size(); ++size) {
    EXPECT_ERROR(Record::parse(whole.bytes().first(size), every_field), invalid_argument, "header");
  }
}

// Reads all that a record hands out, so that a sanitizer sees any byte beyond it.
bool stays_inside(const Record& record) {
  const std::string_view all = as_text(record.bytes());
  const auto inside = [&](std::string_view part) {
    return part.empty() || (part.begin() >= all.begin() && part.end() <= all.end());
  };
  if (const auto m = record.mmap()) return inside(m->path()) && inside(as_text(m->build_id()));
  if (const auto comm = record.comm()) return inside(comm->name());
  const Sample* s = record.sample();
  if (s == nullptr) return true;
  const size_t words = numbers(s->values()).size() + numbers(s->kernel_frames()).size() +
                       numbers(s->user_frames()).size() +
                       3 * std::vector(s->branches().begin(), s->branches().end()).size();
  return words * 8 < all.size() && inside(as_text(s->raw())) && inside(as_text(s->user_stack()));
}

TEST(Record, DamagedBytesAreRefusedOrStayInBounds) {
  std::mt19937_64 random{1};  // NOLINT(cert-msc*): the same cases on every run
  const std::vector seeds{full_sample(), mapping_with_build_id(20),
                          with_trailer(RecordBytes{PERF_RECORD_COMM}.ints({1, 2}).name("sh"))};
  size_t accepted = 0;
  constexpr size_t rounds = 20'000;
  for (size_t round = 0; round < rounds; ++round) {
    const auto seed = seeds[round % seeds.size()].bytes();
    std::vector<std::byte> bytes(seed.begin(), seed.end());
    for (uint64_t edits = 1 + random() % 8; edits > 0; --edits) {
      bytes[random() % bytes.size()] = static_cast<std::byte>(random() >> random() % 64);
    }
    RecordLayout layout = every_field;
    if (round % 4 == 0) layout = {random(), random(), random(), random(), random(), 0, true};
    try {
      ASSERT_TRUE(stays_inside(Record::parse(bytes, layout))) << "round " << round;
      ++accepted;
    } catch (const Error& error) {
      ASSERT_EQ(error.kind(), ErrorKind::invalid_argument);
    }
  }
  EXPECT_GT(accepted, rounds / 4);
  EXPECT_LT(accepted, rounds * 9 / 10);
}

}  // namespace
}  // namespace perfhook
