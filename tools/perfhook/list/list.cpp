#include <perfhook/error.hpp>
#include <perfhook/event_list.hpp>

#include "base/text.hpp"
#include "commands.hpp"
#include "frame/output.hpp"
#include "list/listing.hpp"

namespace perfhook::cli {
namespace {

/// The parts of a hook, left to right. One that is left out matches everything.
class HookParts {
 public:
  explicit HookParts(std::string_view text) : rest_(text) {}

  std::string next() {
    const std::string_view part = rest_.substr(0, rest_.find(':'));
    rest_.remove_prefix(std::min(part.size() + 1, rest_.size()));
    return std::string(part.empty() ? "*" : part);
  }
  /// Colons included, as in a C++ name.
  [[nodiscard]] std::string rest() const { return std::string(rest_.empty() ? "*" : rest_); }

  std::string path() {
    if (!rest_.empty() && rest_.front() != ':') return next();
    throw Error(ErrorKind::invalid_argument, "the pattern names no program or library",
                "write it as in 'uprobe:/bin/bash:read*' or 'usdt:libc'");
  }

 private:
  std::string_view rest_;
};

// A pattern that names no kind of hook still finds events where tracefs is out of reach.
void list_by_word(Listing& listing, const std::string& word) {
  const std::string pattern = is_pattern(word) ? word : "*" + word + "*";
  list_matching_events(listing, pattern, true);
  try {
    list_tracepoints(listing, "*", pattern);
  } catch (const Error& error) {
    listing.notes.push_back(error.what() + ("; " + error.hint()));
  }
}

void list_by_pattern(Listing& listing, const std::string& pattern) {
  if (pattern.find(':') == std::string::npos) return list_by_word(listing, pattern);
  HookParts parts{pattern};
  const std::string kind = parts.next();
  if (kind == "kprobe" || kind == "kretprobe") {
    list_kernel_functions(listing, kind, parts.rest());
  } else if (kind == "uprobe" || kind == "uretprobe") {
    const std::string path = parts.path();
    list_functions(listing, kind, path, parts.rest());
  } else if (kind == "usdt") {
    const std::string path = parts.path();
    const std::string provider = parts.next();
    list_usdt_probes(listing, path, provider, parts.rest());
  } else if (kind == "syscall") {
    list_syscalls(listing, parts.rest());
  } else if (kind == "rawtracepoint") {
    list_raw_tracepoints(listing, parts.rest());
  } else if (parts.rest().starts_with(':')) {
    list_matching_events(listing, pattern, true);  // A vendor's PMU::EVENT.
  } else {
    const std::string category = kind == "tracepoint" ? parts.next() : kind;
    list_tracepoints(listing, category, parts.rest());
  }
}

std::string nothing_matches(const std::string& pattern) {
  std::vector<std::string> known{"tracepoint:*", "rawtracepoint:*", "syscall:*", "kprobe:*"};
  for (const ListedEvent& event : list_events()) known.push_back(event.name());
  return "nothing matches " + quote(pattern) + "; " +
         suggest(pattern, known, "'perfhook list --help' shows the kinds of pattern");
}

int run_list(const CommandLine& line) {
  Output output{line};
  const auto start = std::chrono::steady_clock::now();
  Listing listing;
  if (const auto pattern = line.text("PATTERN")) {
    list_by_pattern(listing, *pattern);
    if (listing.text.empty()) listing.notes.push_back(nothing_matches(*pattern));
  } else {
    list_matching_events(listing, "*", false);
    listing.notes.emplace_back(
        "a pattern also finds vendors' events, tracepoints and functions; see 'perfhook list "
        "--help'");
  }
  if (listing.text.ends_with("\n\n")) listing.text.pop_back();
  output.write({.tables = std::move(listing.tables),
                .notes = std::move(listing.notes),
                .elapsed = std::chrono::steady_clock::now() - start},
               listing.text);
  return 0;
}

}  // namespace

CommandSpec list_command() {
  return {.name = "list",
          .summary = "List events, tracepoints, functions and USDT probes",
          .description =
              "Without a pattern, lists this machine's events and whether the caller can open "
              "each. A word or shell pattern also searches the CPU vendor's events and the names "
              "of tracepoints.\n\n"
              "A pattern shaped like a hook lists hooks of that kind, and a part that is left out "
              "matches everything:\n\n"
              "  tracepoint:CATEGORY:NAME   or CATEGORY:NAME, with their fields\n"
              "  rawtracepoint:NAME\n"
              "  syscall:NAME               with their arguments\n"
              "  kprobe:FUNCTION            kernel functions that can be probed\n"
              "  uprobe:PATH:FUNCTION       a program's or library's functions\n"
              "  usdt:PATH:PROVIDER:NAME    a line for each site",
          .examples = {{"Events, and whether each can be opened", "perfhook list"},
                       {"The scheduler's tracepoints", "perfhook list 'tracepoint:sched:*'"},
                       {"Kernel functions", "perfhook list 'kprobe:vfs_*'"},
                       {"Functions of the C library", "perfhook list 'uprobe:libc:*alloc'"}},
          .positionals = {{.name = "PATTERN", .help = "What to look for", .required = false}},
          .execute = run_list,
          .writes_report = true};
}

}  // namespace perfhook::cli
