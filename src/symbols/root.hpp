#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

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
  /// The top of a mount namespace is held open, so it outlasts the process. The folder of a chroot
  /// is found anew at each use, since a descriptor would keep its file system from being unmounted.
  static std::optional<Root> of(pid_t pid);

  [[nodiscard]] bool is_held_open() const noexcept { return static_cast<bool>(folder_); }

  [[nodiscard]] std::optional<OpenFile> open(const std::string& path, Links links) const;
  /// An O_PATH descriptor.
  [[nodiscard]] sys::Fd find(const std::string& path, Links links) const;

 private:
  sys::Fd folder_;
  /// For a chroot, the paths that may lead to its folder, and what that folder is.
  std::vector<std::string> chroot_paths_;
  std::pair<dev_t, ino_t> chroot_identity_{};
};

}  // namespace perfhook::symbols::detail
