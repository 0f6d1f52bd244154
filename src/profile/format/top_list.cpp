#include <perfhook/profile/formats.hpp>

#include <algorithm>
#include <map>
#include <tuple>
#include <utility>

#include "base/text.hpp"
#include "profile/format/labels.hpp"

namespace perfhook::profile {
namespace {

using perfhook::detail::concat;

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

// Figures go right, and the last two columns left. Names can be long, so they come last.
std::string aligned(const std::vector<std::vector<std::string>>& rows) {
  std::vector<size_t> widths(rows.front().size());
  for (const auto& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], display_width(row[i]));
  }
  std::string out;
  for (const auto& row : rows) {
    for (size_t i = 0; i + 1 < row.size(); ++i) {
      const std::string padding(widths[i] - display_width(row[i]), ' ');
      out += i + 2 < row.size() ? concat(padding, row[i], "  ") : concat(row[i], padding, "  ");
    }
    out += row.back() + '\n';
  }
  return out;
}

}  // namespace

std::string to_top_list(const Profile& profile, const TopListOptions& options) {
  detail::check_stacks(profile);
  const std::vector<FunctionTotals> functions = totals_by_function(profile);
  if (functions.empty()) return detail::summary(profile) + '\n';
  uint64_t whole = 0;
  for (const FunctionTotals& function : functions) whole += function.self;

  std::vector<std::vector<std::string>> rows{{"self", "total", "samples"}};
  for (const std::string& event : profile.with_events) rows[0].push_back(detail::label(event));
  rows[0].insert(rows[0].end(), {"file", "function"});
  const auto add_row = [&](const FunctionTotals& function, const std::string& total) {
    auto& row = rows.emplace_back();
    row = {detail::share(function.self, whole), total, std::to_string(function.samples)};
    for (const uint64_t count : function.with) row.push_back(std::to_string(count));
    row.insert(row.end(), {function.file, function.name});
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
    rest.name = concat("(", functions.size() - options.rows, " more)");
    add_row(rest, "");
  }
  return concat(detail::summary(profile), "\n\n", aligned(rows));
}

}  // namespace perfhook::profile
