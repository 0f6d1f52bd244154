#include "frame/format_choice.hpp"

#include <perfhook/error.hpp>

#include <algorithm>

#include "base/text.hpp"
#include "report/text.hpp"

namespace perfhook::cli {
namespace {

bool has_ending_of(const Format& format, std::string_view file) {
  return std::any_of(format.endings.begin(), format.endings.end(),
                     [&](std::string_view ending) { return file.ends_with(ending); });
}

// Whoever opens such a file expects something other than a table in plain text.
bool promises_a_format(std::string_view file) {
  std::vector<Format> formats{
      {.endings = {".bz2",     ".gif", ".gz",  ".htm",  ".html", ".jpeg", ".jpg",
                   ".parquet", ".pb",  ".pdf", ".png",  ".svgz", ".tsv",  ".xls",
                   ".xlsx",    ".xml", ".xz",  ".yaml", ".yml",  ".zip",  ".zst"}}};
  for (const CommandSpec& command : commands()) {
    formats.insert(formats.end(), command.formats.begin(), command.formats.end());
  }
  return std::any_of(formats.begin(), formats.end(),
                     [&](const Format& format) { return has_ending_of(format, file); });
}

}  // namespace

FormatChoice choose_format(const CommandSpec& command, const std::optional<std::string>& name,
                           const std::string& path) {
  std::vector<Format> formats{{"text", {".txt", ".text", ".log", ".out"}},
                              {"json", {".json", ".jsonl", ".ndjson"}},
                              {"csv", {".csv"}}};
  formats.insert(formats.end(), command.formats.begin(), command.formats.end());
  std::string file = path.substr(path.rfind('/') + 1);
  for (char& c : file) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;

  std::vector<std::string> endings;
  for (const Format& format : formats) {
    if (name ? format.name == *name : has_ending_of(format, file)) return {format};
    if (!format.endings.empty()) endings.emplace_back(format.endings.front());
  }
  const std::string cure = formatted("end the name in one of {}, or give --format", join(endings));
  if (promises_a_format(file)) {
    throw Error(ErrorKind::invalid_argument,
                formatted("{} cannot write the format that the ending of {} stands for",
                          command.name, quote(path)),
                cure);
  }
  // A date or a serial number after the dot is no ending.
  const size_t dot = file.rfind('.');
  const bool has_ending =
      dot != std::string::npos && dot != 0 &&
      file.find_first_not_of("abcdefghijklmnopqrstuvwxyz", dot + 1) == std::string::npos;
  if (!has_ending) return {formats.front()};
  return {formats.front(),
          formatted("{} gets text, since its ending names no format; for another, {}", quote(path),
                    cure)};
}

}  // namespace perfhook::cli
