#include <perfhook/bpf/features.hpp>

#include "base/text.hpp"
#include "commands.hpp"
#include "frame/output.hpp"

namespace perfhook::cli {
namespace {

std::string draw_features(const std::vector<bpf::Feature>& features, const Style& style) {
  Grid grid{{{"feature"}, {"available"}, {"detail"}}};
  for (const bpf::Feature& feature : features) {
    const auto answer = feature.available();
    grid.add({feature.name(),
              !answer   ? "could not tell"
              : *answer ? "yes"
                        : "no",
              feature.detail()});
  }
  return grid.to_string(style);
}

// One change often cures several features, so each is named once.
std::string draw_fixes(const std::vector<bpf::Feature>& features, const Style& style) {
  std::string out;
  std::set<std::string> shown{""};
  for (const bpf::Feature& feature : features) {
    if (!shown.insert(feature.fix()).second) continue;
    std::vector<std::string> cured;
    for (const bpf::Feature& other : features) {
      if (other.fix() == feature.fix()) cured.push_back(other.name());
    }
    out += "\n" + style.bold(formatted("For {}:", join(cured))) + "\n  " +
           printable(feature.fix()) + "\n";
  }
  return out;
}

int run_doctor(const CommandLine& line) {
  Output output{line};
  const auto start = std::chrono::steady_clock::now();
  const std::vector<bpf::Feature> features = bpf::probe_features();
  Table table{.name = "features", .measure = Measure::gauge, .layout = Table::Layout::as_given};
  for (const bpf::Feature& feature : features) {
    table.rows.push_back(
        {Value::Record{{"feature", feature.name()}},
         Value::Record{{"available", feature.available()},
                       {"detail", feature.detail()},
                       {"fix", feature.fix().empty() ? Value() : Value(feature.fix())}}});
  }
  output.write({.tables = {table}, .elapsed = std::chrono::steady_clock::now() - start},
               draw_features(features, output.style()) + draw_fixes(features, output.style()));
  return 0;
}

}  // namespace

CommandSpec doctor_command() {
  return {
      .name = "doctor",
      .summary = "Show what this machine lacks, and the fix",
      .description =
          "Tries each feature that perfhook can use, with the caller's own privileges, and "
          "answers yes, no or could not tell. For what is missing it names the smallest fix.\n\n"
          "It changes no setting and measures nothing but itself. The exit status is 0 "
          "whatever it finds.",
      .examples = {{"Check this machine", "perfhook doctor"},
                   {"Keep the answers for a script", "perfhook doctor --format json"}},
      .execute = run_doctor,
      .writes_report = true};
}

}  // namespace perfhook::cli
