#include <perfhook/error.hpp>
#include <perfhook/profile.hpp>
#include <perfhook/text.hpp>

#include <algorithm>
#include <map>

#include "base/notes.hpp"
#include "base/text.hpp"
#include "commands.hpp"
#include "frame/measurement_collector.hpp"
#include "ranges.hpp"
#include "unwind_options.hpp"

namespace perfhook::cli {
namespace {

using profile::Profile;

std::optional<Rate> profile_rate(const CommandLine& line) {
  const auto period = line.count("period");
  const auto frequency = line.count("frequency");
  if (period && frequency) {
    throw Error(ErrorKind::invalid_argument, "--period and --frequency exclude each other",
                "give one of them");
  }
  if (period) return Rate::period(*period);
  return frequency ? std::optional{Rate::frequency(*frequency)} : std::nullopt;
}

std::vector<Event> events_of_option(const CommandLine& line, std::string_view option) {
  std::vector<Event> events;
  for (const std::string& text : line.all(option)) {
    for (const std::vector<Event>& group : Event::parse_groups(text)) {
      events.insert(events.end(), group.begin(), group.end());
    }
  }
  return events;
}

profile::ProfilerOptions profiler_options(const CommandLine& line, const Target& target) {
  profile::ProfilerOptions options{
      .target = target, .rate = profile_rate(line), .with = events_of_option(line, "with")};
  const std::vector<Event> sampled = events_of_option(line, "event");
  if (sampled.size() > 1) {
    throw Error(ErrorKind::invalid_argument,
                formatted("--event names {} events, and profile takes one", sampled.size()),
                "give the others to --with");
  }
  if (!sampled.empty()) options.event = sampled.front();
  options.max_stacks =
      static_cast<uint32_t>(line.count("max-stacks", ranges::stacks).value_or(options.max_stacks));
  take_unwind_options(line, options.stacks);
  options.stacks.symbols.source_lines = line.has("lines");
  return options;
}

void require_format_for(const CommandLine& line, std::string_view option, std::string_view format) {
  if (!line.has(option) || line.format().name == format) return;
  throw Error(ErrorKind::invalid_argument,
              formatted("--{} is for the {} format, and the output is {}", option, format,
                        line.format().name),
              formatted("add --format {}, or leave it out", format));
}

// The names of events can hold '/' themselves, so the text is matched whole.
void choose_ratio(const std::string& text, const std::vector<std::string>& events,
                  profile::FlameGraphOptions& options) {
  for (const std::string& numerator : events) {
    for (const std::string& denominator : events) {
      const bool is_short_form = text == numerator && denominator == events.front();
      if (numerator == denominator ||
          (!is_short_form && text != (numerator + "/").append(denominator))) {
        continue;
      }
      options.ratio_numerator = numerator;
      options.ratio_denominator = denominator;
      return;
    }
  }
  throw Error(ErrorKind::invalid_argument,
              formatted("--ratio {} is no ratio of two of this profile's events", quote(text)),
              formatted("write A/B; the events are {}, and --with adds more", join(events)));
}

std::string name_with_line(const profile::Frame& frame) {
  if (frame.line == 0) return frame.name;
  const std::string file = frame.source_file.substr(frame.source_file.rfind('/') + 1);
  return frame.name + " (" + file + ":" + std::to_string(frame.line) + ")";
}

// Stacks that differ only in their addresses become one row. The heaviest comes first.
Table stacks_table(const Profile& profile) {
  const auto row_of = [&](const profile::Stack& stack) {
    Value::List frames;
    if (stack.cut) frames.emplace_back(profile::cut_mark);
    for (const uint32_t frame : stack.frames) {
      frames.emplace_back(name_with_line(profile.frames[frame]));
    }
    Value::Record totals{{"samples", stack.samples}, {"weight", stack.weight}};
    for (size_t i = 0; i < stack.with.size(); ++i) {
      totals.push_back({profile.with_events[i], stack.with[i]});
    }
    return Row{Value::Record{{"comm", stack.comm}, {"frames", std::move(frames)}},
               std::move(totals)};
  };
  Table table{.name = "stacks",
              .specimen = row_of({.with = std::vector<uint64_t>(profile.with_events.size())})};
  for (const profile::Stack& stack : profile.stacks) table.rows.push_back(row_of(stack));
  table.rows = bpf::merge_rows(std::move(table.rows));
  std::stable_sort(table.rows.begin(), table.rows.end(), [](const Row& a, const Row& b) {
    return a.value.at("weight") > b.value.at("weight");
  });
  return table;
}

class ProfileCollector final : public MeasurementCollector {
 public:
  ProfileCollector(const CommandLine& line, const Target& target)
      : ProfileCollector(line, profiler_options(line, target)) {}

  [[nodiscard]] std::string subject() const override { return profiler_.event().name(); }

  std::vector<Table> read() override {
    latest_ = profiler_.drain();
    std::vector<Table> tables;
    if (gives_table_) tables.push_back(stacks_table(latest_));
    return tables;
  }

  std::vector<std::string> notes() override {
    return gather_notes(latest_.notes, profiler_.notes());
  }

  std::string progress() override { return std::to_string(profiler_.samples()) + " samples"; }

  std::optional<std::string> render(const Report& /*report*/, std::string_view format,
                                    const Style& /*style*/) override {
    if (format == "pprof") return to_pprof(latest_);
    // Only pprof has a place of its own for a line.
    for (profile::Frame& frame : latest_.frames) {
      frame.name = name_with_line(frame);
      frame.line = 0;
    }
    if (format == "folded") return to_folded(latest_);
    if (format == "svg") return to_flame_graph(latest_, flame_graph_);
    return to_top_list(latest_, top_list_);
  }

 private:
  ProfileCollector(const CommandLine& line, const profile::ProfilerOptions& options)
      : profiler_(options),
        gives_table_(line.format().name == "json" || line.format().name == "csv") {
    follow(profiler_);
    require_format_for(line, "top", "text");
    require_format_for(line, "title", "svg");
    require_format_for(line, "ratio", "svg");
    top_list_.rows = line.count("top").value_or(top_list_.rows);
    flame_graph_.title = line.text("title").value_or(flame_graph_.title);
    if (const auto ratio = line.text("ratio")) {
      std::vector<std::string> events{profiler_.event().name()};
      for (const Event& event : options.with) events.push_back(event.name());
      choose_ratio(*ratio, events, flame_graph_);
    }
  }

  profile::Profiler profiler_;
  bool gives_table_;
  profile::TopListOptions top_list_;
  profile::FlameGraphOptions flame_graph_;
  Profile latest_;
};

}  // namespace

CommandSpec profile_command() {
  return {
      .name = "profile",
      .summary = "Sample stacks, for a top list, a flame graph or pprof",
      .description =
          "Takes the user and kernel stack each time an event completes a period, and adds the "
          "stacks up in the kernel. Each sample weighs as much as its period. A stack that does "
          "not reach its root starts with [cut].",
      .examples = {{"A flame graph of a build", "perfhook profile -o cpu.svg -- make -j2"},
                   {"The busiest functions of a process", "perfhook profile -p 1234 -d 10s"},
                   {"Where a program faults pages in",
                    "perfhook profile -e page-faults -c 1 -o faults.svg -- ./app"},
                   {"A flame graph coloured by instructions per cycle",
                    "perfhook profile --with instructions --ratio instructions/cycles -o ipc.svg "
                    "-- ./app"}},
      .options = {{.name = "event",
                   .letter = 'e',
                   .value_name = "EVENT",
                   .help = "The event to sample (default cycles, or cpu-clock without a PMU)"},
                  {.name = "frequency",
                   .letter = 'F',
                   .value_name = "HZ",
                   .help = "Take about HZ samples a second (default 999)"},
                  {.name = "period",
                   .letter = 'c',
                   .value_name = "N",
                   .help = "Take a sample every N events instead"},
                  {.name = "with",
                   .value_name = "EVENTS",
                   .help = "Add up these events' increases for each stack too",
                   .repeatable = true},
                  depth_option(),
                  unwind_option(),
                  unwind_memory_option(),
                  {.name = "lines", .help = "Show source lines and inlined calls"},
                  {.name = "max-stacks",
                   .value_name = "N",
                   .help = "Room in the kernel for a burst of different stacks (default 32768)"},
                  {.name = "top",
                   .value_name = "N",
                   .help = "The most functions in the text format (default 30)"},
                  {.name = "title", .value_name = "TEXT", .help = "The flame graph's heading"},
                  {.name = "ratio",
                   .value_name = "A/B",
                   .help = "Colour the flame graph by the ratio of two of the events"}},
      .formats = {{.name = "folded", .endings = {".folded"}},
                  {.name = "svg", .endings = {".svg"}, .holds_one_report = true},
                  {.name = "pprof",
                   .endings = {".pb.gz", ".pprof"},
                   .holds_one_report = true,
                   .is_binary = true}},
      .cures = {{Loss::Kind::map_full, "raise --max-stacks, or sample less often"},
                {Loss::Kind::stack_lost, "sample less often, or lower --depth"},
                {Loss::Kind::throttled,
                 "sample less often, or raise the sysctl kernel.perf_event_max_sample_rate"},
                {Loss::Kind::ring_lost, "narrow the target; some frames may lack their names"}},
      .collect = make_collector<ProfileCollector>};
}

}  // namespace perfhook::cli
