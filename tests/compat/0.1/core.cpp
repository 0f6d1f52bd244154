#include <perfhook/command.hpp>
#include <perfhook/count.hpp>
#include <perfhook/counter.hpp>
#include <perfhook/cpu_set.hpp>
#include <perfhook/error.hpp>
#include <perfhook/event.hpp>
#include <perfhook/event_list.hpp>
#include <perfhook/exit_watch.hpp>
#include <perfhook/group.hpp>
#include <perfhook/loss.hpp>
#include <perfhook/overflow_signal.hpp>
#include <perfhook/packed.hpp>
#include <perfhook/perfhook.hpp>
#include <perfhook/rate.hpp>
#include <perfhook/record.hpp>
#include <perfhook/sample.hpp>
#include <perfhook/sampler.hpp>
#include <perfhook/side_records.hpp>
#include <perfhook/target.hpp>
#include <perfhook/text.hpp>
#include <perfhook/tracepoint_format.hpp>

#include <sys/syscall.h>
#include <unistd.h>

#include "check.hpp"

using namespace std::chrono_literals;

void work() {
  for (int i = 0; i < 1000; ++i) syscall(SYS_getppid);
}

void first_examples(int p) {
  ph::Counter instructions{};
  ph::Counter faults{ph::events::page_faults()};
  ph::Count count = faults.measure([] { work(); });
  count.raw();
  count.scaled();
  count.coverage();
  ph::Group group{{ph::events::cycles(), ph::events::instructions()},
                  {.target = ph::Target::process(p)}};

  ph::Sampler sampler{
      ph::events::cycles(), ph::Rate::period(1'000'000), {.members = {ph::events::instructions()}}};
  sampler.enable();
  sampler.poll(100ms, [](const ph::Sample& s) { use(s.ip(), s.deltas()); });

  ph::OverflowSignal budget{ph::events::instructions(), 50'000'000, {.signal = SIGRTMIN}};
  budget.arm();
}

void options_in_their_order(const ph::Target& target) {
  const auto adjust = [](perf_event_attr&) {};
  use(ph::CounterOptions{.target = target, .per_cpu = true, .adjust_attr = adjust});
  use(ph::OverflowSignalOptions{.signal = SIGIO,
                                .repeat = true,
                                .target = target,
                                .receiver = 1,
                                .synchronous = true,
                                .adjust_attr = adjust});
  use(ph::SamplerOptions{.target = target,
                         .members = {},
                         .fields = {.address = true,
                                    .call_chain = true,
                                    .user_registers = true,
                                    .user_stack = 8,
                                    .raw = true,
                                    .cgroup = true,
                                    .weight = true,
                                    .data_source = true,
                                    .branches = true},
                         .records = {.mmap = true,
                                     .data_mmap = true,
                                     .build_id = true,
                                     .comm = true,
                                     .task = true,
                                     .context_switch = true},
                         .ring_size = 4096,
                         .time_ordered = true,
                         .batch_wakeups = true,
                         .adjust_attr = adjust});
  use(ph::RecordLayout{.sample_type = 0,
                       .read_format = 0,
                       .branch_sample_type = 0,
                       .sample_regs_user = 0,
                       .sample_regs_intr = 0,
                       .sample_period = 0,
                       .sample_id_all = true});
}

void enumerators() {
  using namespace ph::events;
  {
    using enum ph::ErrorKind;
    use(failed, invalid_argument, not_found, not_supported, not_permitted, limit_reached);
  }
  {
    using enum ph::EventKind;
    use(hardware, cache, raw, software, tracepoint, breakpoint, pmu);
  }
  {
    using enum Cache;
    use(l1_data, l1_instruction, last_level, data_tlb, instruction_tlb, branch, node);
  }
  {
    using enum CacheOperation;
    use(load, store, prefetch);
  }
  {
    using enum CacheResult;
    use(access, miss);
  }
  {
    using enum Access;
    use(read, write, read_write, execute);
  }
  {
    using enum ph::Loss::Kind;
    use(map_full, stack_lost, ring_lost, handler_skipped, throttled, cpu_gaps);
  }
  {
    using enum ph::Target::Kind;
    use(thread, process, cgroup, system);
  }
  {
    using enum ph::FieldLayout;
    use(scalar, array, data_loc, rel_loc);
  }
  {
    using enum ph::DataSource::Level;
    use(unknown, l1, fill_buffer, l2, l3, l4, cache, memory, io, uncached);
  }
  use(ph::registers::frame_pointer, ph::registers::stack_pointer,
      ph::registers::instruction_pointer);
}

void records(const ph::Record& record, const ph::Sample& s) {
  use(record.pid(), record.tid(), record.cpu(), record.time(), record.type(), record.bytes());
  use(record.mmap()->path(), record.comm()->name(), record.fork()->parent_pid(),
      record.exit()->tid(), record.context_switch()->is_out(), record.lost()->count(),
      record.throttle()->is_stop());
  use(s.pid(), s.tid(), s.cpu(), s.time(), s.period(), s.values()[0], s.address(), s.raw(),
      s.kernel_frames().size(), s.user_frames().empty(), s.user_stack(), s.cgroup(), s.weight(),
      s.data_source()->bits());
  for (const ph::Branch branch : s.branches()) use(branch.from(), branch.to());
}

void accessors(const ph::Target& target, const ph::Loss& loss, const ph::TracepointField& field,
               const ph::ListedEvent& listed, const ph::Count& count, ph::Rate rate) {
  use(target.kind(), target.id(), target.cgroup_path(), target.cpus(), target.starts_at_exec());
  use(loss.map_full(), loss.stack_lost(), loss.handler_skipped(), loss.throttled(),
      loss.cpu_gaps());
  use(field.name(), field.type(), field.offset(), field.is_signed(), field.layout(),
      field.is_string());
  use(listed.name(), listed.kind(), listed.alias(), listed.description());
  use(count.enabled_ns(), count.running_ns(), count.evicted(), rate.is_frequency(), rate.value());
}

static volatile sig_atomic_t signals = 0;

int main() {
  const ph::Event calls = ph::Event::parse("syscalls:sys_enter_getppid");
  CHECK(ph::Counter{calls}.measure(work).scaled() == 1000);
  CHECK(ph::Group{{calls, ph::events::task_clock()}}.measure(work).at(0).raw() == 1000);

  ph::Command command{{"./work"}};
  ph::Counter launched{calls, {.target = command.target()}};
  ph::ExitWatch watch{command.target()};
  CHECK(command.wait() == 0 && watch.ended() && launched.read().raw() == 1000);

  ph::Sampler sampler{calls, ph::Rate::period(1)};
  sampler.enable();
  work();
  sampler.disable();
  size_t samples = 0;
  while (sampler.poll(0ms, [&](const ph::Record& r) { samples += r.sample() != nullptr; }))
    continue;
  CHECK(samples == 1000 && sampler.loss().ring_lost() == 0);

  std::signal(SIGRTMIN, [](int) { signals = signals + 1; });
  ph::OverflowSignal budget{calls, 500, {.signal = SIGRTMIN}};
  budget.arm();
  work();
  CHECK(signals == 1);

  const ph::CpuSet cpus{0, 1, 2, 8};
  CHECK(cpus == ph::CpuSet::parse("0-2,8") && cpus.contains(8) && cpus.size() == 4);
  const auto format = ph::TracepointFormat::find("sched", "sched_switch");
  CHECK(format.field("next_pid").size() == 4 && format.category() == "sched");
  CHECK(ph::Event::parse_groups("cpu-clock/freq=99/,{cycles,instructions}:u").at(1).size() == 2);
  CHECK(ph::printable("a\n") == "a\\n" && ph::valid_utf8("\xff") == "\xef\xbf\xbd");
  try {
    use(ph::Event::parse("cycels"));
  } catch (const ph::Error& error) {
    const std::system_error& base = error;
    CHECK(error.kind() == ph::ErrorKind::not_found && !error.hint().empty() && base.code());
    return 0;
  }
  return 1;
}
