#pragma once

#include <sys/types.h>

#include <cstddef>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace perfhook::sys {

/// Owns a file descriptor, or none.
class Fd {
 public:
  Fd() = default;
  /// A negative value, as a failed call returns, makes an empty Fd and leaves errno alone.
  explicit Fd(int fd) noexcept : fd_(fd < 0 ? -1 : fd) {}
  Fd(Fd&& other) noexcept : fd_(other.release()) {}
  Fd& operator=(Fd other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Fd();

  /// A close-on-exec copy of someone else's descriptor.
  static Fd duplicate(int fd);

  [[nodiscard]] int get() const noexcept { return fd_; }
  explicit operator bool() const noexcept { return fd_ >= 0; }
  int release() noexcept { return std::exchange(fd_, -1); }

 private:
  int fd_ = -1;
};

/// Owns a mapping of a descriptor, or none. It keeps that file open.
class Mapping {
 public:
  Mapping() = default;
  /// Empty, with errno set, if the kernel refuses.
  Mapping(int fd, size_t size, int protection, off_t offset = 0) noexcept;
  /// For reading a file that may not be shared.
  static Mapping private_view(int fd, size_t size) noexcept;
  /// Zeroes, which take memory only once they are written to.
  static Mapping anonymous(size_t size) noexcept;
  Mapping(Mapping&& other) noexcept : bytes_(std::exchange(other.bytes_, {})) {}
  Mapping& operator=(Mapping other) noexcept {
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~Mapping();

  [[nodiscard]] std::span<std::byte> bytes() const noexcept { return bytes_; }
  explicit operator bool() const noexcept { return !bytes_.empty(); }

 private:
  std::span<std::byte> bytes_;
};

/// Holds so many descriptors back, for a later step that must not run out of them. If the limit has
/// no room for them, throws the failure of `attempt`.
std::vector<Fd> reserve_descriptors(size_t count, const std::string& attempt);

size_t page_size() noexcept;

}  // namespace perfhook::sys
