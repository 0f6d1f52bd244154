#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "sys/fd.hpp"

namespace perfhook::cli {

/// Standard output or a named file. The first write replaces a regular file whole, keeping its mode
/// and owner and any symlink to it; later writes append. Anything else is written in place.
class OutputFile {
 public:
  /// No path, or "-", is standard output. Throws if the file could not be written, but leaves it
  /// as it is.
  explicit OutputFile(const std::optional<std::string>& path = {});

  /// Throws unless all of it was written.
  void write(std::string_view bytes);

  /// -1 for a regular file that has not been replaced yet.
  [[nodiscard]] int fd() const { return fd_.get(); }
  [[nodiscard]] bool has_failed() const { return has_failed_; }
  [[nodiscard]] bool is_standard_output() const { return is_standard_output_; }

 private:
  void replace(std::string_view bytes);

  std::string name_;      // For messages.
  std::string replaced_;  // The regular file's path, past all symlinks.
  sys::Fd fd_;
  bool is_standard_output_ = false;
  bool has_failed_ = false;
};

}  // namespace perfhook::cli
