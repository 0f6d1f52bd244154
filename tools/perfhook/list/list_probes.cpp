#include "list/listing.hpp"
#include "report/text.hpp"

namespace perfhook::cli {
namespace {

using Matches = std::vector<bpf::Hook::Match>;

void add_hook_row(Table& table, const bpf::Hook& hook, Value::Record fields) {
  table.rows.push_back({Value::Record{{"hook", hook.to_string()}}, std::move(fields)});
}

void list_formats(Listing& listing, const char* table_name, const Matches& matches) {
  Table& table = listing.add_table(table_name, "hook", {"id", "fields"});
  for (const auto& [hook, site, details] : matches) {
    const auto& format = std::get<TracepointFormat>(details);
    Value::List fields;
    listing.text += printable(hook.to_string()) + "\n";
    for (const TracepointField& field : format.fields()) {
      fields.emplace_back(Value::Record{{"name", field.name()},
                                        {"type", field.type()},
                                        {"offset", field.offset()},
                                        {"size", field.size()},
                                        {"signed", field.is_signed()}});
      listing.text += "    " + printable(field.type() + " " + field.name()) + "\n";
    }
    add_hook_row(table, hook, {{"id", format.id()}, {"fields", std::move(fields)}});
  }
}

void list_raw_tracepoints(Listing& listing, const Matches& matches) {
  Table& table = listing.add_table("raw_tracepoints", "hook", {"category"});
  for (const auto& [hook, site, details] : matches) {
    add_hook_row(table, hook, {{"category", std::get<TracepointFormat>(details).category()}});
    listing.text += printable(hook.to_string()) + "\n";
  }
}

void list_kernel_functions(Listing& listing, const Matches& matches) {
  Table& table = listing.add_table("kernel_functions", "hook", {"function"});
  for (const auto& [hook, site, details] : matches) {
    add_hook_row(table, hook, {{"function", site}});
    listing.text += printable(hook.to_string()) + "\n";
  }
}

void list_functions(Listing& listing, const Matches& matches) {
  Table& table =
      listing.add_table("functions", "hook", {"symbol", "address", "offset", "size", "indirect"});
  for (const auto& [hook, site, details] : matches) {
    const auto& function = std::get<symbols::Function>(details);
    add_hook_row(table, hook,
                 {{"symbol", function.symbol()},
                  {"address", static_cast<uint64_t>(function.address())},
                  {"offset", static_cast<uint64_t>(function.offset())},
                  {"size", function.size() == 0 ? Value() : Value(function.size())},
                  {"indirect", function.is_indirect()}});
    listing.text += printable(hook.to_string()) + (function.is_indirect() ? "  (IFUNC)\n" : "\n");
  }
}

void list_usdt_probes(Listing& listing, const Matches& matches) {
  Table& table = listing.add_table("usdt_probes", "hook", {"arguments", "offset", "semaphore"});
  Grid grid{{{}, {}}};
  for (const auto& [hook, site, details] : matches) {
    const auto& place = std::get<symbols::UsdtSite>(details);
    add_hook_row(table, hook,
                 {{"arguments", place.arguments()},
                  {"offset", static_cast<uint64_t>(place.offset())},
                  {"semaphore", place.semaphore().has_value()}});
    grid.add({hook.to_string(), place.arguments()});
  }
  listing.text += grid.to_string();
}

}  // namespace

void list_hooks(Listing& listing, const bpf::Hook& pattern) {
  using Kind = bpf::Hook::Kind;
  const auto [matches, notes] = pattern.expand();
  if (pattern.kind() == Kind::tracepoint) list_formats(listing, "tracepoints", matches);
  if (pattern.kind() == Kind::syscall) list_formats(listing, "syscalls", matches);
  if (pattern.kind() == Kind::raw_tracepoint) list_raw_tracepoints(listing, matches);
  if (pattern.kind() == Kind::kprobe) list_kernel_functions(listing, matches);
  if (pattern.kind() == Kind::uprobe) list_functions(listing, matches);
  if (pattern.kind() == Kind::usdt) list_usdt_probes(listing, matches);
  listing.notes.insert(listing.notes.end(), notes.begin(), notes.end());
}

}  // namespace perfhook::cli
