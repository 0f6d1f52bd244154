#include <perfhook/bpf/latency.hpp>
#include <perfhook/error.hpp>

#include "base/text.hpp"
#include "commands.hpp"
#include "frame/measurement_collector.hpp"
#include "hook_options.hpp"
#include "ranges.hpp"

namespace perfhook::cli {
namespace {

Value::Record time_fields(const bpf::Histogram& times) {
  return {{"count", times.count()},
          {"sum_ns", times.sum()},
          {"p50_ns", times.percentile(50)},
          {"p90_ns", times.percentile(90)},
          {"p99_ns", times.percentile(99)},
          {"max_ns", times.max()},
          {"buckets", times.to_value().at("buckets")}};
}

bpf::LatencyOptions latency_options(const CommandLine& line, const Target& target) {
  bpf::LatencyOptions options{.target = target, .by = line.list("by")};
  options.max_keys = line.count("max-keys", ranges::keys).value_or(options.max_keys);
  for (const std::string& text : line.all("with")) {
    for (std::vector<Event>& group : Event::parse_groups(text))
      options.with.push_back(std::move(group));
  }
  return options;
}

// All of the table but its rows.
Table latency_table(const bpf::LatencyOptions& options) {
  Table table{.name = "latency"};
  table.columns = {{"sum_ns", Measure::counter, Unit::nanoseconds},
                   {"buckets", Measure::histogram, Unit::nanoseconds}};
  for (const char* level : {"p50_ns", "p90_ns", "p99_ns", "max_ns"}) {
    table.columns.push_back({level, Measure::gauge, Unit::nanoseconds});
  }
  Value::Record key;
  for (const std::string& name : options.by) key.push_back({name, {}});
  Value::Record value = time_fields({});
  for (const std::vector<Event>& group : options.with) {
    for (const Event& event : group) {
      if (Value{value}.find(event.name()) != nullptr) {
        throw Error(ErrorKind::invalid_argument,
                    "two columns would be named " + quote(event.name()),
                    "give each event once, or rename one with a term, as in cycles/name=other/");
      }
      value.push_back({event.name(), uint64_t{0}});
      if (event.is_clock())
        table.columns.push_back({event.name(), Measure::counter, Unit::nanoseconds});
    }
  }
  table.specimen = {std::move(key), std::move(value)};
  return table;
}

class LatencyCollector final : public MeasurementCollector {
 public:
  LatencyCollector(const CommandLine& line, const Target& target)
      : hook_(heed_force(line, bpf::Hook::parse(line.all("HOOK").front()).on_entry())),
        options_(latency_options(line, target)),
        blank_(latency_table(options_)),
        latency_(hook_, options_) {
    follow(latency_);
  }

  [[nodiscard]] std::string subject() const override {
    return printable(hook_.to_string()) + in_files(latency_.files());
  }

  std::vector<Table> read() override {
    std::vector<Table> tables{blank_};
    std::vector<Row>& rows = tables.front().rows;
    for (const bpf::Calls& calls : latency_.drain()) rows.push_back({calls.key(), value_of(calls)});
    if (rows.empty() && options_.by.empty()) rows.push_back(blank_.specimen.value());
    return tables;
  }

 private:
  [[nodiscard]] Value value_of(const bpf::Calls& calls) const {
    Value::Record value = time_fields(calls.times());
    auto count = calls.counts().begin();
    for (const std::vector<Event>& group : options_.with) {
      for (const Event& event : group) value.push_back({event.name(), (count++)->scaled()});
    }
    return value;
  }

  bpf::Hook hook_;
  bpf::LatencyOptions options_;
  Table blank_;
  bpf::Latency latency_;
};

}  // namespace

CommandSpec latency_command() {
  return {
      .name = "latency",
      .summary = "Time a function or system call, and count events inside it",
      .description =
          "Measures each call from its entry to its return, and gives percentiles and a histogram. "
          "A HOOK is one of:\n"
          "  syscall:NAME  kprobe:FUNCTION  uprobe:PATH:SYMBOL\n"
          "\n"
          "The keys are those of 'perfhook count', except stack. With --with, it adds up the "
          "events that the calling thread causes inside the calls, even if it sleeps or moves to "
          "another CPU, and says how much of that is the probes' own cost.",
      .examples =
          {{"See how long a process waits for the disk", "perfhook latency syscall:fsync -p 1234"},
           {"Time a kernel function for each thread name",
            "perfhook latency kprobe:vfs_read --by comm -d 10s"},
           {"Count the cycles and instructions spent in a function",
            "perfhook latency uprobe:./app:parse --with '{cycles,instructions}:u' -- ./app"}},
      .positionals = {{"HOOK", "What to time"}},
      .options = {{.name = "by",
                   .value_name = "KEY,...",
                   .help = "Measure apart by these keys",
                   .repeatable = true},
                  {.name = "with",
                   .value_name = "EVENTS",
                   .help = "Also count these events inside the calls",
                   .repeatable = true},
                  {.name = "max-keys",
                   .value_name = "N",
                   .help = "Room for at least N keys in one interval (default 4,096)"},
                  force_option()},
      .cures = {{Loss::Kind::map_full, "raise --max-keys, or shorten --interval"},
                {Loss::Kind::handler_skipped,
                 "time a system call, or a function with fewer calls under way at once"}},
      .collect = make_collector<LatencyCollector>};
}

}  // namespace perfhook::cli
