#include <perfhook/profile/formats.hpp>

#include <algorithm>
#include <map>
#include <tuple>
#include <utility>

#include "base/grid.hpp"
#include "base/text.hpp"
#include "profile/format/labels.hpp"

namespace perfhook::profile {
namespace {

using perfhook::detail::Grid;

struct FunctionTotals {
  std::string name;
  std::string file;
  uint64_t self = 0;
  uint64_t total = 0;
  uint64_t samples = 0;
  std::vector<uint64_t> with;
  const Stack* last_seen_in = nullptr;

  void add_own(uint64_t weight, uint64_t count, const std::vector<uint64_t>& others) {
    self += weight;
    samples += count;
    for (size_t i = 0; i < with.size(); ++i) with[i] += others[i];
  }
};

std::string short_file_name(const Frame& frame) {
  if (frame.file.empty()) return frame.kernel ? "[kernel]" : "";
  return printable(frame.file.substr(frame.file.rfind('/') + 1));
}

std::vector<FunctionTotals> totals_by_function(const Profile& profile) {
  const std::vector<uint64_t> zeros(profile.with_events.size());
  std::vector<FunctionTotals> functions{{.name = detail::no_stack_mark, .with = zeros}};
  std::map<std::tuple<std::string_view, std::string_view, bool>, size_t> known;
  std::vector<size_t> function_of;
  for (const Frame& frame : profile.frames) {
    const auto [entry, is_new] =
        known.try_emplace({frame.name, frame.file, frame.kernel}, functions.size());
    if (is_new) {
      functions.push_back(
          {.name = detail::label(frame.name), .file = short_file_name(frame), .with = zeros});
    }
    function_of.push_back(entry->second);
  }
  for (const Stack& stack : profile.stacks) {
    const auto enter = [&stack](FunctionTotals& function) {
      if (std::exchange(function.last_seen_in, &stack) != &stack) function.total += stack.weight;
    };
    FunctionTotals& leaf = functions[stack.frames.empty() ? 0 : function_of[stack.frames.back()]];
    leaf.add_own(stack.weight, stack.samples, stack.with);
    enter(leaf);
    for (const uint32_t frame : stack.frames) enter(functions[function_of[frame]]);
  }
  std::erase_if(functions, [](const FunctionTotals& f) { return f.last_seen_in == nullptr; });
  std::sort(functions.begin(), functions.end(), [](const auto& a, const auto& b) {
    return std::tie(b.self, b.total, a.name, a.file) < std::tie(a.self, a.total, b.name, b.file);
  });
  return functions;
}

}  // namespace

std::string to_top_list(const Profile& profile, const TopListOptions& options) {
  detail::check_stacks(profile);
  const std::vector<FunctionTotals> functions = totals_by_function(profile);
  if (functions.empty()) return detail::summary(profile) + '\n';
  uint64_t whole = 0;
  for (const FunctionTotals& function : functions) whole += function.self;

  std::vector<Grid::Heading> headings{
      {"self", Grid::right}, {"total", Grid::right}, {"samples", Grid::right}};
  for (const std::string& event : profile.with_events)
    headings.push_back({detail::label(event), Grid::right});
  // Names can be long, so they come last.
  headings.insert(headings.end(), {{"file"}, {"function"}});
  Grid grid{std::move(headings)};
  const auto add_row = [&](const FunctionTotals& function, const std::string& total) {
    std::vector row{detail::share(function.self, whole), total, std::to_string(function.samples)};
    for (const uint64_t count : function.with) row.push_back(std::to_string(count));
    row.insert(row.end(), {function.file, function.name});
    grid.add(std::move(row));
  };
  FunctionTotals rest{.with = std::vector<uint64_t>(profile.with_events.size())};
  for (size_t i = 0; i < functions.size(); ++i) {
    const FunctionTotals& function = functions[i];
    if (i < options.rows) {
      add_row(function, detail::share(function.total, whole));
    } else {
      rest.add_own(function.self, function.samples, function.with);
    }
  }
  if (functions.size() > options.rows) {
    rest.name = formatted("({} more)", functions.size() - options.rows);
    add_row(rest, "");
  }
  return formatted("{}\n\n{}", detail::summary(profile), grid.to_string());
}

}  // namespace perfhook::profile
