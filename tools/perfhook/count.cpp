#include <perfhook/bpf/hit_count.hpp>

#include "commands.hpp"
#include "frame/collector.hpp"

namespace perfhook::cli {
namespace {

bpf::HitCountOptions hit_count_options(const CommandLine& line, const Target& target) {
  bpf::HitCountOptions options{.target = target, .by = line.list("by")};
  options.max_keys = line.count("max-keys").value_or(options.max_keys);
  return options;
}

class CountCollector final : public Collector {
 public:
  CountCollector(const CommandLine& line, const Target& target)
      : hook_(bpf::Hook::parse(line.all("HOOK").front())),
        hits_(hook_, hit_count_options(line, target)) {
    for (const std::string& name : line.list("by")) blank_key_.push_back({name, {}});
  }

  [[nodiscard]] std::string subject() const override { return printable(hook_.to_string()); }
  void refresh() override { hits_.refresh(); }
  void stop() override { hits_.stop(); }
  Loss loss() override { return hits_.loss(); }
  std::vector<std::string> notes() override { return hits_.notes(); }

  std::vector<Table> read() override {
    const Row zero{blank_key_, uint64_t{0}};
    std::vector<Table> tables{{.name = "count", .value_title = "count", .specimen = zero}};
    std::vector<Row>& rows = tables.front().rows = hits_.drain();
    if (rows.empty() && blank_key_.empty()) rows.push_back(zero);
    return tables;
  }

 private:
  bpf::Hook hook_;
  bpf::HitCount hits_;
  Value::Record blank_key_;
};

}  // namespace

CommandSpec count_command() {
  return {.name = "count",
          .summary = "Count the hits of a probe, tracepoint or event",
          .description =
              "Counts how often a hook is hit, in all or by key. It needs no compiler. A HOOK is "
              "one of:\n"
              "  syscall:NAME  sysret:NAME  CATEGORY:NAME  rawtracepoint:NAME\n"
              "  kprobe:FUNCTION  kretprobe:FUNCTION\n"
              "  uprobe:PATH:SYMBOL  uretprobe:PATH:SYMBOL  usdt:PATH:PROVIDER:NAME\n"
              "  EVENT  EVENT/period=N/  EVENT/freq=HZ/\n"
              "\n"
              "A KEY is one of:\n"
              "  pid  tid  cpu  comm  cgroup    the running task\n"
              "  arg0  arg1 ...  retval         with a type if need be, as in arg0:s32\n"
              "  NAME  field.NAME               a field of a tracepoint or system call",
          .examples = {{"See who opens files", "perfhook count syscall:openat --by comm -d 10s"},
                       {"List the programs that a build runs",
                        "perfhook count sched:sched_process_exec --by filename -- make"},
                       {"Watch the sizes that a process allocates, each second",
                        "perfhook count uprobe:libc:malloc --by arg0 -p 1234 -I 1s"}},
          .positionals = {{"HOOK", "What to count"}},
          .options = {{.name = "by",
                       .value_name = "KEY,...",
                       .help = "Count apart by these keys",
                       .repeatable = true},
                      {.name = "max-keys",
                       .value_name = "N",
                       .help = "Room for N keys in one interval (default 131,072)"}},
          .cures = {{Loss::Kind::map_full, "raise --max-keys, or shorten --interval"}},
          .collect = make_collector<CountCollector>};
}

}  // namespace perfhook::cli
