#include <linux/bpf.h>
#include <perfhook/counter.hpp>

#include <array>

#include "counting/calls.hpp"
#include "support/expect.hpp"
#include "support/feature.hpp"
#include "support/process.hpp"
#include "support/scratch.hpp"

namespace perfhook::test {
namespace {

// A program that counts its runs, loaded as a user of perfhook::core alone would: without libbpf.
class RunCounter {
 public:
  explicit RunCounter(bpf_prog_type type) {
    bpf_attr map{};
    map.map_type = BPF_MAP_TYPE_ARRAY;
    map.key_size = 4;
    map.value_size = 8;
    map.max_entries = 1;
    map_ = sys::Fd{call(BPF_MAP_CREATE, map)};
    const std::array<bpf_insn, 5> code{{
        {BPF_LD | BPF_DW, BPF_REG_1, BPF_PSEUDO_MAP_VALUE, 0, map_.get()},
        {},
        {BPF_ALU64 | BPF_MOV | BPF_K, BPF_REG_0, 0, 0, 1},
        {BPF_STX | BPF_DW | BPF_XADD, BPF_REG_1, BPF_REG_0, 0, 0},
        {BPF_JMP | BPF_EXIT, 0, 0, 0, 0},
    }};
    bpf_attr program{};
    program.prog_type = type;
    program.insn_cnt = code.size();
    program.insns = reinterpret_cast<uintptr_t>(code.data());
    program.license = reinterpret_cast<uintptr_t>("Dual BSD/GPL");
    program_ = sys::Fd{call(BPF_PROG_LOAD, program)};
  }

  [[nodiscard]] int fd() const { return program_.get(); }

  [[nodiscard]] uint64_t runs() const {
    const uint32_t key = 0;
    uint64_t value = 0;
    bpf_attr lookup{};
    lookup.map_fd = map_.get();
    lookup.key = reinterpret_cast<uintptr_t>(&key);
    lookup.value = reinterpret_cast<uintptr_t>(&value);
    call(BPF_MAP_LOOKUP_ELEM, lookup);
    return value;
  }

 private:
  static int call(int command, bpf_attr& attr) {
    const long result = syscall(SYS_bpf, command, &attr, sizeof attr);
    if (result < 0) throw std::system_error(errno, std::generic_category(), "bpf");
    return static_cast<int>(result);
  }

  sys::Fd map_;
  sys::Fd program_;
};

Event writes_to(const volatile uint64_t& word) {
  return events::breakpoint(reinterpret_cast<uintptr_t>(&word), events::Access::write, 8)
      .user_only();
}

void write_times(volatile uint64_t& word, uint64_t times) {
  for (uint64_t i = 0; i < times; ++i) word = i;
}

TEST(EventControlsLive, FilterChoosesHitsAndCanBeReplaced) {
  const auto close_both = [] {
    for (int i = 0; i < 10; ++i) close(9001);
    close(9002);
  };
  Counter closes{events::tracepoint("syscalls", "sys_enter_close")};
  EXPECT_ERROR(closes.set_filter("nothing == 1"), invalid_argument, "cannot parse", "fields");
  closes.set_filter("fd == 9001");
  closes.enable();
  close_both();
  EXPECT_ERROR(closes.set_filter("fd =="), invalid_argument, "cannot parse");
  closes.set_filter("fd == 9002");
  close_both();
  EXPECT_EQ(closes.read().raw(), 11U);
}

TEST(EventControlsLive, BreakpointMovesWhileEveryDebugRegisterIsTaken) {
  std::array<volatile uint64_t, 3> words{};
  Counter writes{writes_to(words[0])};
  std::vector<Counter> others;
  for (int i = 0; i < 3; ++i) others.emplace_back(writes_to(words[2]));
  const int fd = writes.fd();
#if defined(__x86_64__)
  writes.enable();
  write_times(words[0], 100);
  writes.move_breakpoint(writes_to(words[1]));
  write_times(words[0], 1000);
  write_times(words[1], 20);
  const Event in_the_kernel = events::breakpoint(~uint64_t{7}, events::Access::write).user_only();
  EXPECT_THROW(writes.move_breakpoint(in_the_kernel), Error);
  write_times(words[1], 3);
  EXPECT_EQ(writes.read().raw(), 123U);
#else
  writes.move_breakpoint(writes_to(words[1]));
#endif
  EXPECT_EQ(writes.fd(), fd);
  EXPECT_EQ(writes.event().name(), writes_to(words[1]).name());
}

TEST(EventControls, BreakpointOfAProcessMovesToo) {
  std::array<volatile uint64_t, 2> words{};
  Counter writes{writes_to(words[0]), {.target = Target::process(getpid())}};
  writes.enable();
  write_times(words[0], 100);
  writes.move_breakpoint(writes_to(words[1]));
  write_times(words[0], 1000);
  write_times(words[1], 20);
  EXPECT_EQ(writes.read().raw(), 120U);
}

TEST(EventControlsLive, OverflowProgramReachesThreadsThatAlreadyInherited) {
  const RunCounter program{BPF_PROG_TYPE_PERF_EVENT};
  Process app{workload("say ready wait thread [ say born wait touch 1000 ]")};
  app.read_line();
  Counter faults{Event::parse("page-faults/period=1/u"), {.target = Target::process(app.pid())}};
  app.resume();
  app.read_line();
  faults.attach_bpf(program.fd());
  const Count count = faults.measure([&] { app.finish(); });
  EXPECT_GE(count.raw(), 1000U);
  EXPECT_EQ(program.runs(), count.raw());
  EXPECT_EQ(faults.loss().throttled(), std::nullopt);
}

TEST(EventControlsLive, OverflowProgramSurvivesHotplug) {
  REQUIRE_FEATURE("guest");
  const RunCounter program{BPF_PROG_TYPE_PERF_EVENT};
  Counter faults{Event::parse("page-faults/period=1/u"), {.target = Target::system()}};
  faults.attach_bpf(program.fd());
  { const GuestSetting offline{"/sys/devices/system/cpu/cpu1/online", "0"}; }
  faults.refresh();
  const Pinned pinned{1};
  const Count count = faults.measure([] { touch_pages(500); });
  EXPECT_GE(count.raw(), 500U);
  EXPECT_EQ(program.runs(), count.raw());
}

TEST(EventControlsLive, TracepointProgramRunsOnceAHitAndOutlivesAChild) {
  REQUIRE_FEATURE("guest");
  const RunCounter program{BPF_PROG_TYPE_TRACEPOINT};
  {
    Counter calls{getppid_calls(), {.target = Target::process(getpid()), .per_cpu = true}};
    EXPECT_EQ(calls.attached_programs().size(), 0U);
    calls.attach_bpf(program.fd());
    calls.enable();
    run(workload("getppid 100"));
    call_getppid(20);
    EXPECT_EQ(calls.read().raw(), 120U);
    EXPECT_EQ(calls.attached_programs().size(), 1U);
    EXPECT_TRUE(contains(calls.notes().at(0), "every task"));
  }
  call_getppid(1000);
  EXPECT_EQ(program.runs(), 120U);
}

TEST(EventControls, RefuseTheWrongKindOfEventOrProgram) {
  const RunCounter overflow{BPF_PROG_TYPE_PERF_EVENT};
  Counter faults{events::page_faults()};
  EXPECT_ERROR(faults.attach_bpf(overflow.fd()), invalid_argument, "never overflows", "period=");
  EXPECT_ERROR(faults.set_filter("fd == 1"), invalid_argument, "not a tracepoint");
  EXPECT_ERROR(faults.attached_programs(), invalid_argument, "not a tracepoint");
  EXPECT_ERROR(faults.move_breakpoint(events::breakpoint(8)), invalid_argument, "not a breakpoint");
  EXPECT_ERROR(Counter{getppid_calls()}.attach_bpf(overflow.fd()), invalid_argument, "right type",
               "tracepoint");
}

}  // namespace
}  // namespace perfhook::test
