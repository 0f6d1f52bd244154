#include <perfhook/bpf.hpp>
#include <perfhook/bpf/aggregate.hpp>
#include <perfhook/bpf/attachment.hpp>
#include <perfhook/bpf/attribution.hpp>
#include <perfhook/bpf/builder.hpp>
#include <perfhook/bpf/features.hpp>
#include <perfhook/bpf/global.hpp>
#include <perfhook/bpf/histogram.hpp>
#include <perfhook/bpf/hit_count.hpp>
#include <perfhook/bpf/hook.hpp>
#include <perfhook/bpf/kprobe.hpp>
#include <perfhook/bpf/latency.hpp>
#include <perfhook/bpf/map.hpp>
#include <perfhook/bpf/object.hpp>
#include <perfhook/bpf/object_spec.hpp>
#include <perfhook/bpf/per_cpu.hpp>
#include <perfhook/bpf/perf_event.hpp>
#include <perfhook/bpf/plain.hpp>
#include <perfhook/bpf/raw_aggregate.hpp>
#include <perfhook/bpf/raw_map.hpp>
#include <perfhook/bpf/stack_reader.hpp>
#include <perfhook/bpf/stream.hpp>
#include <perfhook/bpf/syscall.hpp>
#include <perfhook/bpf/task_field.hpp>
#include <perfhook/bpf/tracepoint.hpp>
#include <perfhook/bpf/type.hpp>
#include <perfhook/bpf/uprobe.hpp>
#include <perfhook/bpf/value.hpp>
#include <perfhook/bpf/verifier_error.hpp>
#include <perfhook/perfhook.hpp>

#include <kit.skel.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "check.hpp"

using namespace std::chrono_literals;
using namespace ph::bpf;

struct Work {
  uint64_t calls, bytes;
};

struct Place {
  std::array<char, 16> comm;
  uint32_t slot;
};

void work() {
  for (int i = 0; i < 1000; ++i) syscall(SYS_getppid);
}

void first_examples(int p, int fd) {
  auto obj = ph::bpf::Object::load("cycles.bpf.o");
  auto attached = ph::bpf::PerfEvent{}
                      .handler("on_cycles")
                      .event(ph::events::cycles())
                      .sample_period(1'000'000)
                      .attach(obj);
  for (const auto& [pid, v] : obj.per_cpu_map<uint32_t, uint64_t>("cycles").snapshot())
    use(pid, v.sum());
  std::optional<uint64_t> n = obj.map<uint32_t, uint64_t>("hits").get(0);
  attached.loss();
  attached.disable();
  attached.enable();
  attached.refresh();

  auto second = ph::bpf::PerfEvent{}
                    .handler("on_insns")
                    .event(ph::events::instructions())
                    .sample_period(1'000'000)
                    .group(attached)
                    .attach(obj);
  auto cpi = ph::bpf::PerfEvent{}
                 .handler("on_tick")
                 .event(ph::events::cycles())
                 .sample_frequency(99)
                 .member(ph::events::instructions(), "insn_counters")
                 .attach(obj);
  use(n, PerfEvent{}
             .event(ph::Event::parse("cycles:u"))
             .group_fd(fd)
             .tid(p)
             .cpu(0)
             .cgroup("/")
             .cookie(1));

  auto a =
      ph::bpf::Tracepoint{"syscalls", "sys_enter_openat"}.handler("on_open").pid(p).attach(obj);
  auto b = ph::bpf::Kprobe{"vfs_read"}.on_return().handler("on_done").attach(obj);
  auto c = ph::bpf::Uprobe{"./app", "app::work"}.handler("on_work").attach(obj);
}

void builders_and_views(const Object& object, const Hook& hook) {
  use(Kprobe{"a"}.or_else("b").offset(4), Usdt{"file", "provider", "name"}.attach(object),
      RawTracepoint{"sched_switch"}.attach(object), Syscall{"read"}.on_return());
  use(Uprobe{"c", ph::symbols::Address{1}}.on_return().force(),
      Uprobe{"c", ph::symbols::FileOffset{1}}.offset(0));
  use(hook.kind(), hook.is_return(), hook.event(), hook.path(), hook.category(), hook.name());
  const Map<uint32_t, uint64_t> map = object.map<uint32_t, uint64_t>("m");
  map.set(0, 1), map.erase(0), map.clear(), use(map.snapshot(), map.raw());
  const PerCpuMap<uint32_t, uint64_t> each = object.per_cpu_map<uint32_t, uint64_t>("m");
  each.set(0, 1), each.set_each(0, [](int) { return 1U; }), each.erase(0), each.clear();
  const PerCpu<uint64_t> values = *each.get(0);
  use(values[0], values.cpus(), each.raw().rows(RawMap::CpuValues::apart));
  const Global<uint64_t> global = object.global<uint64_t>("g");
  global.set(1);
  const Tally tally = object.raw_aggregate("a").peek();
  use(tally.size(), tally.histogram(0).buckets(), object.raw_global("g").value());
  RawStream{object, "s", {.ring_size = 4096}}.poll(0ms, [](std::span<const std::byte>) {});
  use(ObjectSpec::from_skeleton<kit_bpf>().set("place", Place{}).set("kind", MapKind::hash));
  static_assert(Plain<Work> && std::is_base_of_v<Builder<Kprobe>, Kprobe>);
}

void options_in_their_order(const ph::Target& target) {
  const StackOptions stacks{
      .depth = 1, .symbols = {}, .unwind = Unwind::automatic, .unwind_memory = {}};
  use(HitCountOptions{.target = target, .by = {}, .max_keys = 1, .stacks = stacks});
  use(LatencyOptions{.target = target, .by = {}, .with = {}, .max_keys = 1});
  use(Attribution{{{ph::events::cycles()}},
                  {.target = target, .by = {TaskField::pid}, .max_keys = 1}});
}

void accessors(const Share& share, const Calls& calls, const Feature& feature,
               const VerifierError& error, const CapturedStack& stack, const StackId& id,
               const HandlerInfo& handler, const MapInfo& map, const AggregateInfo& aggregate,
               const Histogram::Bucket& bucket) {
  use(share.key(), share.counts(), calls.key(), calls.counts(), error.log(), error.hint());
  use(feature.name(), feature.available(), feature.detail(), feature.fix(), probe_features());
  use(stack.pid(), stack.is_cut(), id.is_lost(), id.words, bucket.lowest, bucket.highest,
      bucket.count);
  use(handler.name, handler.section, handler.kind, handler.kernel_type, handler.included);
  use(map.name, map.kind, map.kernel_type, map.per_cpu, map.has_entries, map.capacity, map.key_size,
      map.value_size, aggregate.name, aggregate.kind, aggregate.capacity);
}

void enumerators() {
  {
    using enum HandlerKind;
    use(perf_event, tracepoint, raw_tracepoint, probe, tracing, other);
  }
  {
    using enum MapKind;
    use(hash, array, globals, constants, ring_buffer, perf_event_array, stack_trace, other);
  }
  {
    using enum AggregateKind;
    use(sums, histograms, counter, ring, table);
  }
  {
    using enum Hook::Kind;
    use(event, tracepoint, raw_tracepoint, kprobe, syscall, uprobe, usdt, bound);
  }
  {
    using enum TaskField;
    use(pid, tid, cpu, comm, cgroup);
  }
  {
    using enum Unwind;
    use(automatic, frame_pointers, tables);
  }
  {
    using enum Value::Kind;
    use(null, boolean, signed_integer, unsigned_integer, real, text, list, record);
  }
}

static void read_plain_maps() {
  const Object object = ObjectSpec::open(PLAIN_OBJECT).set("amount", 2).load();
  PerfBuffer<Place> firsts{object, "firsts"};
  const Attachment attached =
      Syscall{"getppid"}.handler("on_tracepoint").pid(getpid()).attach(object);
  work();
  CHECK(object.map<uint32_t, uint64_t>("hits").get(0) == 2000);
  CHECK(object.per_cpu_map<Place, uint64_t>("by_name").snapshot().at(0).second.sum() == 2000);
  CHECK(object.global<uint64_t>("runs").get() == 1000);
  CHECK(object.raw_map("by_name").rows().at(0).key.at("slot").as_unsigned() == 0);
  CHECK(firsts.poll(0ms, [](const Place& place) { CHECK(place.comm[0] == 'u'); }) == 1);
  const Value place = Value::Record{{"comm", "app"}, {"slot", 7}};
  const Type type = object.type("place");
  CHECK(type.decode(type.encode(place)) == place && !place.is_null());
}

static void read_kit(const Object& object) {
  RingBuffer<uint64_t> ticks{object, "ticks"};
  Attachment attached = Tracepoint{"syscalls", "sys_enter_getppid"}.target({}).attach(object);
  work();
  const Sums<uint32_t> hits = object.sums<uint32_t>("hits");
  CHECK(hits.drain().at(0).second == 1000 && hits.drain().empty() && hits.loss().map_full() == 0);
  CHECK(object.sums<uint32_t, Work>("works").peek().at(0).second.bytes == 3000);
  const Histograms<uint32_t> numbers = object.histograms<uint32_t>("numbers");
  const Histogram histogram = numbers.peek().at(0).second;
  CHECK(histogram.count() == 1000 && histogram.sum() == 500'500 && histogram.max() == 1000);
  CHECK(histogram.percentile(2) == 20 && object.map<uint32_t, uint64_t>("latest").get(1) == 1000);
  uint64_t total = 0;
  StreamSet streams;
  streams.add(ticks, [&](const uint64_t& number) { total += number; }).poll(0ms);
  CHECK(total == 3 && attached.loss().ring_lost() == 0);
}

static void read_stacks(const char* path) {
  const Object object = Object::load(path);
  const ph::Target self = ph::Target::process(getpid());
  StackReader stacks{object, self};
  const Attachment attached = Hook::parse("syscall:getppid").attach(object, "on_call", self);
  getppid();  // Has the unwind tables made.
  stacks.poll(0ms);
  work();
  stacks.poll(0ms);
  uint64_t in_work = 0;
  for (const auto& [id, hits] : object.sums<StackId>("hits").peek()) {
    const CapturedStack* stack = stacks.find(id);
    CHECK(stack != nullptr);
    for (const auto& symbol : stacks.symbolize(stack->frames())) {
      if (symbol.name() == "work()") in_work += hits;
    }
  }
  CHECK(in_work == 1000);
}

static void use_built_in_handlers() {
  const Hook hook = Hook::parse("syscall:getppid");
  HitCount count{hook, {.target = {}, .by = {"tid"}}};
  Latency latency{hook, {.target = {}}};
  work();
  const Row row = count.drain().at(0);
  CHECK(row.key.at("tid") == Value(getpid()) && row.value.as_unsigned() == 1000);
  CHECK(latency.drain().at(0).times().count() == 1000);
}

int main() {
  read_plain_maps();
  read_kit(Object::from_skeleton<kit_bpf>());
  read_kit(Object::load("kit-0.1.bpf.o"));
  read_stacks("stacks.bpf.o");
#ifdef __x86_64__
  read_stacks("stacks-0.1.bpf.o");
#endif
  use_built_in_handlers();
}
