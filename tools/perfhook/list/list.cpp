#include <perfhook/error.hpp>
#include <perfhook/event_list.hpp>

#include "base/text.hpp"
#include "commands.hpp"
#include "frame/output.hpp"
#include "list/listing.hpp"

namespace perfhook::cli {
namespace {

// A pattern that names no kind of hook still finds events where tracefs is out of reach.
void list_by_word(Listing& listing, const std::string& word) {
  const std::string pattern =
      word.find_first_of("*?[") != std::string::npos ? word : "*" + word + "*";
  list_matching_events(listing, pattern, true);
  try {
    list_hooks(listing, bpf::Hook::parse_pattern("tracepoint:*:" + pattern).value());
  } catch (const Error& error) {
    listing.notes.push_back(error.what() + ("; " + error.hint()));
  }
}

void list_by_pattern(Listing& listing, const std::string& pattern) {
  if (pattern.find(':') == std::string::npos) return list_by_word(listing, pattern);
  if (const auto hook = bpf::Hook::parse_pattern(pattern)) return list_hooks(listing, *hook);
  list_matching_events(listing, pattern, true);  // A vendor's PMU::EVENT.
}

std::string nothing_matches(const std::string& pattern) {
  std::vector<std::string> known{"tracepoint:*", "rawtracepoint:*", "syscall:*", "kprobe:*"};
  for (const ListedEvent& event : list_events()) known.push_back(event.name());
  return formatted("nothing matches {}; {}", quote(pattern),
                   suggest(pattern, known, "'perfhook list --help' shows the kinds of pattern"));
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
