#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <optional>
#include <string>

#include "sys/fd.hpp"

namespace perfhook::symbols::detail {

/// A regular file, open for reading, and its status at that moment.
struct OpenFile {
  sys::Fd fd;
  struct stat status {};
};

/// Follows every link, as a path that the user gave deserves. Anything but a regular file is never
/// opened, since that can block or have effects, and gives EINVAL. Failures leave errno set.
std::optional<OpenFile> open_regular(const std::string& path);

/// The same file, with the same size and modification time.
bool is_unmodified(const struct stat& now, const struct stat& before);

/// Whether these bytes are more than 1 MiB, and holes for the most part. No linker writes that, and
/// it costs the file's owner nothing to make a reader spend memory on it.
bool is_mostly_holes(const OpenFile& file, uint64_t offset, uint64_t size);

/// "/proc/self/fd/N"
std::string path_of(const sys::Fd& fd);

/// The top of a process's file tree. A traced process may own all that lies below it, so no link
/// or ".." leads out of it. Failures are values, with errno set.
class Root {
 public:
  enum class Links { follow, refuse };

  /// The caller's own, which needs no descriptor.
  Root() = default;
  explicit Root(sys::Fd folder) : folder_(std::move(folder)) {}
  static std::optional<Root> of(pid_t pid);

  [[nodiscard]] std::optional<OpenFile> open(const std::string& path, Links links) const;
  /// An O_PATH descriptor.
  [[nodiscard]] sys::Fd find(const std::string& path, Links links) const;

 private:
  sys::Fd folder_;
};

}  // namespace perfhook::symbols::detail
