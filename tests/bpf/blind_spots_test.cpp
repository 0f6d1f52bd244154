#include <elf.h>
#include <sys/stat.h>
#include <perfhook/bpf.hpp>

#include <algorithm>

#include "bpf/probe/kernel_function.hpp"
#include "bpf/probe_counts.hpp"
#include "support/scratch.hpp"

extern "C" [[gnu::noinline]] void takes_a_register(uint64_t value) {
  asm volatile("" : : "r"(value));
}

namespace perfhook::test {
namespace {

using bpf::Hook;
using perfhook::detail::join;

#if defined(__x86_64__)
// It prints an empty line, waits for its input, calls getppid and exits.
std::string write_32_bit_program(const ScratchFolder& folder) {
  using Code = std::array<uint8_t, 34>;
  constexpr Code code{
      0x6a, 0x0a, 0x89, 0xe1, 0x31, 0xd2, 0x42,        // push '\n'; ecx = esp; edx = 1
      0x6a, 0x04, 0x58, 0x89, 0xd3, 0xcd, 0x80,        // write(1, ecx, edx)
      0x6a, 0x03, 0x58, 0x31, 0xdb, 0xcd, 0x80,        // read(0, ecx, edx)
      0x6a, 0x40, 0x58, 0xcd, 0x80,                    // getppid()
      0x6a, 0x01, 0x58, 0xcd, 0x80, 0x90, 0x90, 0x90,  // exit(0)
  };
  constexpr uint32_t base = 0x100000;
  struct {
    Elf32_Ehdr header;
    Elf32_Phdr segment;
    Code text;
  } const file{{.e_ident = {ELFMAG0, 'E', 'L', 'F', ELFCLASS32, ELFDATA2LSB, EV_CURRENT},
                .e_type = ET_EXEC,
                .e_machine = EM_386,
                .e_version = EV_CURRENT,
                .e_entry = base + sizeof(Elf32_Ehdr) + sizeof(Elf32_Phdr),
                .e_phoff = sizeof(Elf32_Ehdr),
                .e_ehsize = sizeof(Elf32_Ehdr),
                .e_phentsize = sizeof(Elf32_Phdr),
                .e_phnum = 1},
               {.p_type = PT_LOAD,
                .p_vaddr = base,
                .p_filesz = sizeof file,
                .p_memsz = sizeof file,
                .p_flags = PF_R | PF_X},
               code};
  std::string path = folder.write("narrow", {reinterpret_cast<const char*>(&file), sizeof file});
  chmod(path.c_str(), 0700);
  return path;
}

constexpr std::string_view narrow_note = "a 32-bit program, 'narrow'";

TEST(BlindSpotsLive, A32BitProgramIsNotedInItsOwnTargetAlone) {
  const ScratchFolder folder;
  Process narrow{{write_32_bit_program(folder)}};
  narrow.read_line();
  HeldProcess wide{"getppid 3"};
  const Hook hook = Hook::parse("syscall:getppid");
  const ProbeCounts counts{"on_record"};
  const Target target = Target::process(narrow.pid());
  const bpf::Attachment handler = counts.attach("syscalls:sys_exit_getppid", target);
  const bpf::HitCount hits{hook, {.target = target}};
  const bpf::Latency calls{hook, {.target = target, .max_keys = 4}};
  const bpf::Latency other_calls{hook, {.target = wide.tree(), .max_keys = 4}};
  const bpf::HitCount other_hits{hook, {.target = wide.tree()}};
  EXPECT_EQ(narrow.finish().status, 0);
  wide.run();
  EXPECT_EQ(counts.hits(), 0);
  for (const auto& notes : {handler.notes(), hits.notes(), calls.notes()}) {
    EXPECT_TRUE(contains(join(notes), narrow_note));
  }
  EXPECT_FALSE(contains(join(other_calls.notes()) + join(other_hits.notes()), "32-bit"));
}

TEST(BlindSpotsLive, A32BitProgramIsNotedWhenItStartsOrJoinsTheCgroup) {
  const ScratchFolder folder;
  const std::string program = write_32_bit_program(folder);
  const ScratchCgroup cgroup;
  const ProbeCounts counts{"on_record"};
  Process shell{{"sh", "-c", "echo; read line; exec " + program}};
  shell.read_line();
  const Target process = Target::process(shell.pid());
  const bpf::Attachment on_process = counts.attach("sysret:getppid", process);
  const bpf::Attachment on_cgroup = counts.attach("sysret:getppid", Target::cgroup(cgroup.path()));
  // It follows the note's advice.
  bpf::HitCount raw{Hook::parse("raw_syscalls:sys_enter"), {.target = process, .by = {"id"}}};
  EXPECT_EQ(notes_of(on_process), "");
  shell.resume();
  shell.read_line();
  EXPECT_TRUE(contains(notes_of(on_process), narrow_note));
  EXPECT_EQ(notes_of(on_cgroup), "");
  cgroup.add(shell.pid());
  EXPECT_TRUE(contains(notes_of(on_cgroup), narrow_note));
  shell.finish();
  raw.stop();
  const std::vector<bpf::Row> rows = raw.drain();
  const auto is_getppid = [](const bpf::Row& row) { return row.key.at("id") == bpf::Value{64}; };
  EXPECT_EQ(std::count_if(rows.begin(), rows.end(), is_getppid), 1);
}
#endif

TEST(BlindSpots, AScopedSchedulerHookSaysWhatItMisses) {
  const Target self = Target::process(getpid());
  const auto count_notes = [&](const char* hook) {
    return join(bpf::HitCount{Hook::parse(hook), {.target = self}}.notes());
  };
  EXPECT_TRUE(contains(count_notes("sched:sched_wakeup"), "a wakeup of the target by another"));
  EXPECT_EQ(count_notes("sched:sched_process_fork"), "");
  EXPECT_TRUE(contains(notes_of(ProbeCounts{"on_record"}.attach("sched:sched_switch", self)),
                       "'next_pid'"));
  EXPECT_TRUE(contains(notes_of(ProbeCounts{"on_raw"}.attach("rawtracepoint:sched_waking", self)),
                       "waker"));
}

TEST(BlindSpots, AnArgumentOfUnknownTypeIsDoubtedOnlyWithCause) {
  const auto notes_after = [](const std::string& key, std::initializer_list<uint64_t> values) {
    bpf::HitCount hits{Hook::parse("uprobe:" + asset("bpf_test") + ":takes_a_register"),
                       {.target = Target::thread(gettid()), .by = {key}}};
    void (*volatile const call)(uint64_t) = takes_a_register;
    for (const uint64_t value : values) call(value);
    hits.stop();
    EXPECT_FALSE(hits.drain().empty());
    return join(hits.notes());
  };
  EXPECT_TRUE(
      contains(notes_after("arg0", {5, 0xabcd'0000'0005}), "some rows differ only in bits"));
  EXPECT_TRUE(contains(notes_after("arg0", {0xffff'fffe}), "4294967294 may stand for -2"));
  EXPECT_FALSE(contains(notes_after("arg0", {5, UINT64_MAX, 0x7fff'1234'5678}), "arg0"));
  EXPECT_FALSE(contains(notes_after("arg0:s32", {5, 0xabcd'0000'0005, 0xffff'fffe}), "arg0"));
}

TEST(BlindSpotsLive, AKernelFunctionWithASplitOffPartIsNoted) {
  REQUIRE_FEATURE("kprobes");
  const auto kernel = bpf::detail::running_kernel();
  const ProbeCounts counts{"on_entry"};
  const Target self = Target::thread(gettid());
  EXPECT_FALSE(contains(notes_of(counts.attach("kprobe:vfs_read", self)), "compiler"));
  // Which functions were split depends on the kernel's build.
  constexpr std::string_view ending = ".part.0";
  for (const symbols::KernelSymbol& part : kernel->functions("[a-z]*_put.part.0")) {
    const std::string whole = part.name().substr(0, part.name().size() - ending.size());
    if (kernel->find(whole).size() != 1 || kernel->find(part.name()).size() != 1) continue;
    // The tracer's own code cannot be probed.
    if (whole.find("trace") != std::string::npos) continue;
    EXPECT_TRUE(
        contains(notes_of(counts.attach("kprobe:" + whole, self)), "also made '" + part.name()));
    EXPECT_FALSE(counts.attach("kprobe:" + whole + ".*", self).fds().empty());
    return;
  }
  GTEST_SKIP() << "this kernel's compiler split none of those functions";
}

}  // namespace
}  // namespace perfhook::test
