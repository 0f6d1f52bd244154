#include <perfhook/bpf/hit_count.hpp>
#include <perfhook/error.hpp>
#include <perfhook/text.hpp>

#include <algorithm>

#include "commands.hpp"
#include "frame/measurement_collector.hpp"
#include "hook_options.hpp"
#include "ranges.hpp"
#include "unwind_options.hpp"

namespace perfhook::cli {
namespace {

bpf::HitCountOptions hit_count_options(const CommandLine& line, const Target& target) {
  bpf::HitCountOptions options{.target = target, .by = line.list("by")};
  if (line.has("max-keys") && options.by.empty()) {
    throw Error(ErrorKind::invalid_argument, "--max-keys has no keys to limit", "use it with --by");
  }
  options.max_keys = line.count("max-keys", ranges::keys).value_or(options.max_keys);
  take_unwind_options(line, options.stacks);
  if ((line.has("depth") || line.has("unwind") || line.has("unwind-memory")) &&
      std::count(options.by.begin(), options.by.end(), "stack") == 0) {
    throw Error(ErrorKind::invalid_argument,
                "--depth, --unwind and --unwind-memory have no stacks to walk",
                "add --by stack, or leave them out");
  }
  return options;
}

// A stack is too long for a column, so each row becomes a paragraph with the leaf at the top.
std::string counted_stacks_text(std::vector<Row> rows, const Value::Record& keys,
                                const Style& style) {
  std::stable_sort(rows.begin(), rows.end(), [](const Row& a, const Row& b) {
    return a.value.as_unsigned() > b.value.as_unsigned();
  });
  std::string text;
  for (const Row& row : rows) {
    text += (text.empty() ? "" : "\n") + style.bold(counted(row.value.as_unsigned(), "hit"));
    for (const auto& key : keys) {
      if (key.name == "stack") continue;
      text += "  " + printable(key.name + "=" + row.key.at(key.name).to_string());
    }
    text += '\n';
    const Value::List& frames = row.key.at("stack").items();
    for (auto frame = frames.rbegin(); frame != frames.rend(); ++frame) {
      text += "    " + printable(frame->as_text()) + '\n';
    }
  }
  return text;
}

class CountCollector final : public MeasurementCollector {
 public:
  CountCollector(const CommandLine& line, const Target& target)
      : hook_(heed_force(line, bpf::Hook::parse(line.all("HOOK").front()))),
        hits_(hook_, hit_count_options(line, target)) {
    for (const std::string& name : line.list("by")) blank_key_.push_back({name, {}});
    follow(hits_);
  }

  [[nodiscard]] std::string subject() const override {
    return printable(hook_.to_string()) + in_files(hits_.files());
  }

  std::vector<Table> read() override {
    const Row zero{blank_key_, uint64_t{0}};
    std::vector<Table> tables{{.name = "count", .value_title = "count", .specimen = zero}};
    std::vector<Row>& rows = tables.front().rows = hits_.drain();
    if (rows.empty() && blank_key_.empty()) rows.push_back(zero);
    return tables;
  }

  std::optional<std::string> render(const Report& report, std::string_view /*format*/,
                                    const Style& style) override {
    if (!has_stacks() || report.tables.front().rows.empty()) return std::nullopt;
    return counted_stacks_text(report.tables.front().rows, blank_key_, style);
  }

 private:
  [[nodiscard]] bool has_stacks() const { return hits_.fd() >= 0; }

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
              "  stack                          its callers, in the kernel and in user code\n"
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
                       .help = "Room for N keys in one interval (default 131,072)"},
                      depth_option(),
                      unwind_option(),
                      unwind_memory_option(),
                      force_option()},
          .cures = {{Loss::Kind::map_full, "raise --max-keys, or shorten --interval"}},
          .collect = make_collector<CountCollector>};
}

}  // namespace perfhook::cli
