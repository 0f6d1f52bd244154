#include <perfhook/bpf/kprobe.hpp>
#include <perfhook/error.hpp>
#include <perfhook/symbols/elf_file.hpp>
#include <perfhook/tracepoint_format.hpp>

#include "list/listing.hpp"
#include "report/text.hpp"

namespace perfhook::cli {
namespace {

void add_traced_hook(Listing& listing, Table& table, const std::string& hook,
                     const TracepointFormat& format) {
  Value::List fields;
  listing.text += printable(hook) + "\n";
  for (const TracepointField& field : format.fields()) {
    fields.emplace_back(Value::Record{{"name", field.name()},
                                      {"type", field.type()},
                                      {"offset", field.offset()},
                                      {"size", field.size()},
                                      {"signed", field.is_signed()}});
    listing.text += "    " + printable(field.type() + " " + field.name()) + "\n";
  }
  table.rows.push_back({Value::Record{{"hook", hook}},
                        Value::Record{{"id", format.id()}, {"fields", std::move(fields)}}});
}

std::vector<TracepointFormat> matching_tracepoints(const std::string& category,
                                                   const std::string& name) {
  if (is_pattern(category) || is_pattern(name)) return TracepointFormat::list(category, name);
  return {TracepointFormat::find(category, name)};
}

void add_file_notes(Listing& listing, const symbols::ElfFile& file) {
  for (std::string& note : file.notes()) listing.notes.push_back(std::move(note));
}

}  // namespace

void list_tracepoints(Listing& listing, const std::string& category, const std::string& name) {
  const std::vector<TracepointFormat> formats = matching_tracepoints(category, name);
  Table& table = listing.add_table("tracepoints", "hook", {"id", "fields"});
  for (const TracepointFormat& format : formats) {
    add_traced_hook(listing, table, "tracepoint:" + format.category() + ":" + format.name(),
                    format);
  }
}

void list_raw_tracepoints(Listing& listing, const std::string& name) {
  Table& table = listing.add_table("raw_tracepoints", "hook", {"category"});
  for (const TracepointFormat& format : TracepointFormat::list("*", name)) {
    // These are made from the raw sys_enter and sys_exit, and have no raw form of their own.
    if (format.category() == "syscalls") continue;
    const std::string hook = "rawtracepoint:" + format.name();
    table.rows.push_back(
        {Value::Record{{"hook", hook}}, Value::Record{{"category", format.category()}}});
    listing.text += printable(hook) + "\n";
  }
}

void list_syscalls(Listing& listing, const std::string& name) {
  const std::string entry = "sys_enter_";
  Table& table = listing.add_table("syscalls", "hook", {"id", "fields"});
  for (const TracepointFormat& format : matching_tracepoints("syscalls", entry + name)) {
    add_traced_hook(listing, table, "syscall:" + format.name().substr(entry.size()), format);
  }
}

void list_kernel_functions(Listing& listing, const std::string& prefix, const std::string& name) {
  Table& table = listing.add_table("kernel_functions", "hook", {"function"});
  const std::string place = prefix + ":";
  for (const std::string& function : bpf::Kprobe::search(name)) {
    const std::string hook = place + function;
    table.rows.push_back({Value::Record{{"hook", hook}}, Value::Record{{"function", function}}});
    listing.text += printable(hook) + "\n";
  }
  if (!table.rows.empty() || is_pattern(name)) return;
  throw Error(ErrorKind::not_found, "the kernel has no function " + quote(name) + " to probe",
              suggest(name, bpf::Kprobe::search("*"),
                      "it may be inlined, or in a module that is not loaded"));
}

void list_functions(Listing& listing, const std::string& prefix, const std::string& path,
                    const std::string& name) {
  const auto file = symbols::ElfFile::open(path);
  std::vector<symbols::Function> functions = file.functions(name);
  if (functions.empty() && !is_pattern(name)) functions = file.resolve(name);
  Table& table =
      listing.add_table("functions", "hook", {"symbol", "address", "offset", "size", "indirect"});
  const std::string place = prefix + ":" + path + ":";
  for (const symbols::Function& function : functions) {
    // A name without a version already means the default one.
    const std::string hook =
        place + function.name() + (function.version().starts_with("@@") ? "" : function.version());
    table.rows.push_back(
        {Value::Record{{"hook", hook}},
         Value::Record{{"symbol", function.symbol()},
                       {"address", static_cast<uint64_t>(function.address())},
                       {"offset", static_cast<uint64_t>(function.offset())},
                       {"size", function.size() == 0 ? Value() : Value(function.size())},
                       {"indirect", function.is_indirect()}}});
    listing.text += printable(hook) + (function.is_indirect() ? "  (IFUNC)\n" : "\n");
  }
  add_file_notes(listing, file);
}

void list_usdt_probes(Listing& listing, const std::string& path, const std::string& provider,
                      const std::string& name) {
  const auto file = symbols::ElfFile::open(path);
  const bool is_one = !is_pattern(provider) && !is_pattern(name);
  Table& table = listing.add_table("usdt_probes", "hook", {"arguments", "offset", "semaphore"});
  Grid grid{{{}, {}}};
  for (const auto& site : is_one ? file.resolve_usdt(provider, name) : file.usdt_sites()) {
    if (!matches_pattern(provider, site.provider()) || !matches_pattern(name, site.name()))
      continue;
    const std::string hook = "usdt:" + path + ":" + site.provider() + ":" + site.name();
    table.rows.push_back({Value::Record{{"hook", hook}},
                          Value::Record{{"arguments", site.arguments()},
                                        {"offset", static_cast<uint64_t>(site.offset())},
                                        {"semaphore", site.semaphore().has_value()}}});
    grid.add({hook, site.arguments()});
  }
  listing.text += grid.to_string();
  add_file_notes(listing, file);
}

}  // namespace perfhook::cli
