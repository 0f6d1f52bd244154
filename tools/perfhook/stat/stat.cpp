#include <perfhook/error.hpp>

#include <algorithm>
#include <cerrno>
#include <set>

#include "base/notes.hpp"
#include "base/text.hpp"
#include "commands.hpp"
#include "frame/collector.hpp"
#include "frame/descriptors.hpp"
#include "ranges.hpp"
#include "stat/counts_view.hpp"
#include "stat/ratios.hpp"

namespace perfhook::cli {
namespace {

constexpr size_t most_stat_events = 4096;

std::vector<std::vector<Event>> events_asked_for(const CommandLine& line, const Target& target) {
  if (!line.has("event")) return default_events(target);
  std::vector<std::vector<Event>> groups;
  size_t events = 0;
  for (const std::string& text : line.all("event")) {
    for (std::vector<Event>& group : Event::parse_groups(text)) {
      events += group.size();
      groups.push_back(std::move(group));
    }
    if (events > most_stat_events) {
      throw Error(ErrorKind::invalid_argument,
                  formatted("stat counts at most {} events at once", with_commas(most_stat_events)),
                  "name fewer, or narrow the pattern");
    }
  }
  return groups;
}

std::vector<std::string> fields_asked_for(const CommandLine& line) {
  const std::vector<std::string> known{"pid", "tid", "comm", "cgroup", "cpu"};
  std::vector<std::string> fields = line.list("by");
  for (const std::string& field : fields) {
    if (std::find(known.begin(), known.end(), field) == known.end()) {
      throw Error(ErrorKind::invalid_argument, "stat cannot count by " + quote(field),
                  suggest(field, known, "the keys are " + join(known)));
    }
    if (std::count(fields.begin(), fields.end(), field) > 1) {
      throw Error(ErrorKind::invalid_argument, formatted("--by names {} twice", quote(field)),
                  "name each key once");
    }
  }
  return fields;
}

class StatCollector final : public Collector {
 public:
  StatCollector(const CommandLine& line, const Target& target)
      : fields_(fields_asked_for(line)), is_system_(target.kind() == Target::Kind::system) {
    const std::vector<std::vector<Event>> groups = events_asked_for(line, target);
    bpf::AttributionOptions crediting{.target = target};
    for (const std::string& field : fields_) crediting.by.push_back(*bpf::find_task_field(field));
    const std::optional<uint64_t> max_keys = line.count("max-keys", ranges::keys);
    crediting.max_keys = max_keys.value_or(crediting.max_keys);

    if (std::any_of(fields_.begin(), fields_.end(), [](auto& field) { return field != "cpu"; })) {
      credit_tasks(groups, crediting);
    } else if (max_keys) {
      throw Error(ErrorKind::invalid_argument, "--max-keys has no keys to limit",
                  "use it with --by pid, tid, comm or cgroup");
    } else {
      count_target(groups, crediting);
    }
  }

  [[nodiscard]] std::string subject() const override {
    const auto is_counted = [](const PlannedEvent& event) { return event.position.has_value(); };
    return counted(std::count_if(plan_.events.begin(), plan_.events.end(), is_counted), "event");
  }

  void refresh() override { source_->refresh(); }
  void stop() override {
    source_->stop();
    // A CPU that came back since the last refresh must still show as a gap.
    source_->refresh();
  }
  Loss loss() override { return source_->loss(); }

  std::vector<Table> read() override {
    tallies_ = source_->drain();
    for (const Tally& tally : tallies_) {
      merge_notes(ratio_notes_, notes_on_ratios(plan_.events, tally.counts));
    }
    std::vector<Table> tables;
    tables.push_back(counters_table(plan_.events, tallies_));
    Tally blank;
    for (const std::string& field : fields_) blank.key.push_back({field});
    const PlannedEvent any{plan_.events.front().event};
    tables.front().specimen = counters_table({&any, 1}, {&blank, 1}).rows.front();
    return tables;
  }

  std::vector<std::string> notes() override {
    return gather_notes(plan_.notes, source_->notes(), ratio_notes_);
  }

  std::optional<std::string> render(const Report& report, std::string_view /*format*/,
                                    const Style& style) override {
    if (!fields_.empty()) return draw_breakdown(plan_.events, fields_, tallies_, style);
    return draw_totals(plan_.events, tallies_.at(0), {report.elapsed, is_system_}, style);
  }

 private:
  void count_target(const std::vector<std::vector<Event>>& groups,
                    const bpf::AttributionOptions& crediting) {
    const Target& target = crediting.target;
    const bool by_cpu = !fields_.empty();
    try {
      EventPlan plan = open_what_counts(groups, {target, by_cpu});
      // Following the target's exit and writing the report open files too.
      spare_descriptors();
      source_ = count_directly(std::move(plan.groups), target, by_cpu);
      plan_ = std::move(plan);
    } catch (Error& shortage) {
      if (shortage.errnum() != EMFILE || target.kind() != Target::Kind::process) throw;
      try {
        credit_tasks(groups, crediting);
      } catch (const Error& error) {
        if (error.errnum() != EMFILE) {
          shortage.add_context(formatted("counting on each CPU failed ({}), and ", error.what()));
        }
        throw Error(shortage);
      }
      plan_.notes.push_back(target.to_string() +
                            " has more threads than the limit on descriptors allows for, so its "
                            "events are counted on each CPU and credited to it by BPF");
    }
  }

  void credit_tasks(const std::vector<std::vector<Event>>& groups,
                    const bpf::AttributionOptions& options) {
    const std::optional<CpuSet>& cpus = options.target.cpus();
    try {
      plan_ = open_what_counts(groups, {cpus ? Target::system().on_cpus(*cpus) : Target::system()});
    } catch (Error& error) {
      if (error.kind() != ErrorKind::not_permitted) throw;
      error.add_context("crediting tasks watches every CPU, and ")
          .set_hint("run as root; counting by task needs CAP_PERFMON and CAP_BPF");
      throw;
    }
    // Those were opened only to see which events count.
    std::vector<std::vector<Event>> countable;
    for (const Group& group : plan_.groups) countable.push_back(group.events());
    plan_.groups.clear();
    source_ = count_by_crediting(countable, options);
  }

  std::vector<std::string> fields_;
  bool is_system_;
  EventPlan plan_;
  std::unique_ptr<CountSource> source_;
  std::vector<Tally> tallies_;
  std::vector<std::string> ratio_notes_;
};

}  // namespace

CommandSpec stat_command() {
  return {
      .name = "stat",
      .summary = "Count events, with derived ratios",
      .description =
          "Counts perf events for a command, a process, a cgroup or the whole system. The default "
          "events are CPU time, context switches, migrations, page faults, cycles, instructions, "
          "branches and branch misses.\n\n"
          "Events in braces are counted over exactly the same time. With more hardware events "
          "than counters they take turns: a count is then an estimate, shown with the share of the "
          "time that it covers. An event that this machine lacks is reported as not supported, "
          "while the others count.",
      .examples = {{"Count the default events of a command", "perfhook stat -- make"},
                   {"Watch a process's IPC each second",
                    "perfhook stat -e '{cycles,instructions}' -p 1234 -I 1s"},
                   {"Count each CPU's context switches",
                    "perfhook stat -e context-switches --by cpu -d 10s"},
                   {"See where a build's cycles go", "perfhook stat -e cycles --by comm -- make"}},
      .options = {{.name = "event",
                   .letter = 'e',
                   .value_name = "EVENTS",
                   .help = "What to count, as in 'cycles:u,{branches,branch-misses}'",
                   .repeatable = true},
                  {.name = "by",
                   .value_name = "KEY,...",
                   .help = "Count apart by pid, tid, comm, cgroup or cpu",
                   .repeatable = true},
                  {.name = "max-keys",
                   .value_name = "N",
                   .help = "Room for N tasks or cgroups in one interval (default 16,384)"}},
      .cures = {{Loss::Kind::map_full, "raise --max-keys, or shorten --interval"},
                {Loss::Kind::handler_skipped,
                 "a counter was unreadable (pin fewer events), or a task switch went unreported"}},
      .collect = make_collector<StatCollector>};
}

}  // namespace perfhook::cli
