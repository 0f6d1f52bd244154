#include "sys/mounts.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "sys/file.hpp"

namespace perfhook::sys {
namespace {

// The kernel writes a space in a mount point as \040.
std::string unescape_mount_point(std::string_view text) {
  std::string path;
  while (!text.empty()) {
    const auto code =
        text[0] == '\\' ? detail::parse_number<uint8_t>(text.substr(1, 3), 8) : std::nullopt;
    path += code ? static_cast<char>(*code) : text[0];
    text.remove_prefix(code ? std::min<size_t>(4, text.size()) : 1);
  }
  return path;
}

}  // namespace

std::optional<std::string> find_mount(std::string_view type, std::string_view option) {
  const std::string table = read_file("/proc/self/mounts").value_or("");
  for (const std::string_view line : detail::split(table, '\n')) {
    const auto fields = detail::split(line, ' ');
    if (fields.size() < 4 || fields[2] != type) continue;
    const auto options = detail::split(fields[3], ',');
    if (option.empty() || std::find(options.begin(), options.end(), option) != options.end()) {
      return unescape_mount_point(fields[1]);
    }
  }
  return std::nullopt;
}

}  // namespace perfhook::sys
