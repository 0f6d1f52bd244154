#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "sys/fd.hpp"

namespace perfhook::sys {

/// An open tracefs: the folder in PERFHOOK_TRACEFS, else a mount that the caller may read, else a
/// mount of its own that is attached nowhere and ends with this object.
///
/// An empty result always means that the kernel has no such thing; a refusal throws.
class Tracefs {
 public:
  /// Throws not_permitted or not_supported, never not_found.
  Tracefs();

  /// For read_file() and its kin, to reach files such as available_filter_functions.
  [[nodiscard]] int directory() const noexcept { return root_.get(); }
  /// Where it is mounted. Empty if nowhere.
  [[nodiscard]] const std::string& path() const noexcept { return path_; }

  [[nodiscard]] std::vector<std::string> categories() const;
  [[nodiscard]] std::vector<std::string> tracepoints(std::string_view category) const;
  /// The text of a tracepoint's `format` file.
  [[nodiscard]] std::optional<std::string> format(std::string_view category,
                                                  std::string_view name) const;

 private:
  bool open_at(const std::string& path);
  void open_override(const std::string& path);
  void throw_unless_absent(const std::string& file) const;
  [[nodiscard]] std::vector<std::string> folders_in(const std::string& folder) const;

  Fd root_;
  std::string path_;
};

}  // namespace perfhook::sys
