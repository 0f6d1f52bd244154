#include "perf/sampler/sample_attr.hpp"

#include <perfhook/error.hpp>

#include <ctime>

#include "base/text.hpp"

namespace perfhook::detail {
namespace {

constexpr uint32_t largest_stack_dump = 65'528;
#if defined(__aarch64__)
constexpr uint64_t general_registers = (1ULL << 33) - 1;
#else
constexpr uint64_t general_registers = 0xff0fff;  // The kernel refuses DS, ES, FS and GS.
#endif

}  // namespace

void check_sampler_options(const SamplerOptions& options) {
  const uint32_t stack = options.fields.user_stack;
  if (stack % 8 != 0 || stack > largest_stack_dump) {
    throw Error(ErrorKind::invalid_argument,
                formatted("a sample cannot carry {} bytes of the user stack", stack),
                formatted("ask for a multiple of 8, up to {}", largest_stack_dump));
  }
  if (options.records.build_id && !options.records.mmap) {
    throw Error(ErrorKind::invalid_argument,
                "build ids come in the records of executable mappings, which were not asked for",
                "set records.mmap as well");
  }
  for (const Event& member : options.members) {
    if (member.rate()) {
      throw Error(ErrorKind::invalid_argument,
                  quote(member.name()) + " has a rate, but a member is only read at each sample",
                  "leave out its period or freq term, or make it the sampled event");
    }
  }
}

void ask_for_identity(perf_event_attr& attr) {
  attr.sample_type |= PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU;
  attr.sample_id_all = 1;
  // The default clock is not the same on all CPUs, and a program cannot read it.
  attr.use_clockid = 1;
  attr.clockid = CLOCK_MONOTONIC;
}

void ask_for_fields(perf_event_attr& attr, const SampleFields& fields, bool has_members) {
  const auto ask = [&](bool wanted, uint64_t bits) { attr.sample_type |= wanted ? bits : 0; };
  ask(true, PERF_SAMPLE_IP);
  // With this bit, a software event ignores a fixed period and samples every hit
  // (perf_swevent_event). The parser then supplies the period.
  ask(attr.freq != 0 || attr.sample_period == 1, PERF_SAMPLE_PERIOD);
  ask(has_members, PERF_SAMPLE_READ | PERF_SAMPLE_STREAM_ID);
  ask(fields.address, PERF_SAMPLE_ADDR);
  ask(fields.call_chain, PERF_SAMPLE_CALLCHAIN);
  ask(fields.user_registers, PERF_SAMPLE_REGS_USER);
  ask(fields.user_stack > 0, PERF_SAMPLE_STACK_USER);
  ask(fields.raw, PERF_SAMPLE_RAW);
  ask(fields.cgroup, PERF_SAMPLE_CGROUP);
  ask(fields.weight, PERF_SAMPLE_WEIGHT);
  ask(fields.data_source, PERF_SAMPLE_DATA_SRC);
  ask(fields.branches, PERF_SAMPLE_BRANCH_STACK);

  if (has_members) attr.read_format |= PERF_FORMAT_GROUP;
  // Newer kernels take a kernel call chain for a look at the kernel, which needs privilege.
  if (fields.call_chain) attr.exclude_callchain_kernel = attr.exclude_kernel;
  if (fields.user_registers) attr.sample_regs_user = general_registers;
  if (fields.branches) attr.branch_sample_type = PERF_SAMPLE_BRANCH_ANY;
  attr.sample_stack_user = fields.user_stack;
}

void ask_for_records(perf_event_attr& attr, const RecordKinds& kinds) {
  attr.mmap = kinds.mmap;
  attr.mmap_data = kinds.data_mmap;
  // This bit picks the form of both kinds, but on its own it also turns on executable mappings.
  attr.mmap2 = kinds.mmap;
  attr.build_id = kinds.build_id;
  attr.comm = kinds.comm;
  attr.comm_exec = kinds.comm;
  attr.task = kinds.task;
  attr.context_switch = kinds.context_switch;
}

bool asks_for_any(const RecordKinds& kinds) {
  return kinds.mmap || kinds.data_mmap || kinds.comm || kinds.task || kinds.context_switch;
}

size_t least_ring_size(const SamplerOptions& options) {
  constexpr size_t fixed_fields_and_registers = 512;
  constexpr size_t each_member = 16;
  return fixed_fields_and_registers + each_member * options.members.size() +
         options.fields.user_stack;
}

}  // namespace perfhook::detail
