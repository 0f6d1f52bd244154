#include <perfhook/bpf/hook.hpp>

#include "fuzz/parser.hpp"

namespace perfhook::fuzz {
namespace {

bool is_same_hook(const bpf::Hook& a, const bpf::Hook& b) {
  return a.kind() == b.kind() && a.is_return() == b.is_return() && a.path() == b.path() &&
         a.category() == b.category() && a.name() == b.name();
}

bool read_hook(std::string_view input) {
  use_fixture_machine();
  if (const auto named = bpf::Hook::from_section(input)) {
    require(!named->name().empty(), "a section's hook has a name");
    return true;
  }
  if (const auto pattern = bpf::Hook::parse_pattern(input)) {
    const auto again = bpf::Hook::parse_pattern(pattern->to_string());
    require(again && is_same_hook(*pattern, *again), "a pattern's text means the same");
  }
  const bpf::Hook hook = bpf::Hook::parse(input);
  require(!hook.name().empty(), "a hook has a name");
  require(is_same_hook(
              hook, surely("its text parses", [&] { return bpf::Hook::parse(hook.to_string()); })),
          "its text means the same");
  return true;
}

const Listed hooks{{"hooks", read_hook, [] {
                      return Seeds{"kprobe:vfs_read+0x10",
                                   "kretprobe:vfs_*",
                                   "syscall:openat",
                                   "sysret:read",
                                   "usdt:libc:*:tick*",
                                   "uprobe:./app:app::work(int)",
                                   "usdt:/bin/a:b:provider:tick",
                                   "fentry:vfs_read",
                                   "rawtracepoint:sched_switch",
                                   "tracepoint:sched:sched_switch",
                                   "sched:sched_switch",
                                   "cpu-clock/freq=99/",
                                   "?tp/sched/sched_switch",
                                   "uprobe.s//bin/sh:main",
                                   "kprobe.multi/vfs_*"};
                    }}};

}  // namespace
}  // namespace perfhook::fuzz
