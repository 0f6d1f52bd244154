#include "sys/fd.hpp"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>

#include "base/text.hpp"
#include "sys/failure.hpp"

namespace perfhook::sys {

Fd::~Fd() {
  if (fd_ < 0) return;
  // Callers read errno after temporaries have been destroyed.
  const int saved = errno;
  ::close(fd_);
  errno = saved;
}

Fd Fd::duplicate(int fd) {
  Fd copy{::fcntl(fd, F_DUPFD_CLOEXEC, 0)};
  if (!copy) throw failure(errno, formatted("cannot duplicate descriptor {}", fd));
  return copy;
}

Mapping::Mapping(int fd, size_t size, int protection, off_t offset) noexcept {
  void* address = ::mmap(nullptr, size, protection, MAP_SHARED, fd, offset);
  if (address != MAP_FAILED) bytes_ = {static_cast<std::byte*>(address), size};
}

Mapping Mapping::private_view(int fd, size_t size) noexcept {
  Mapping view;
  void* address = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, fd, 0);
  if (address != MAP_FAILED) view.bytes_ = {static_cast<std::byte*>(address), size};
  return view;
}

Mapping Mapping::anonymous(size_t size) noexcept {
  Mapping zeroes;
  void* address = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (address != MAP_FAILED) zeroes.bytes_ = {static_cast<std::byte*>(address), size};
  return zeroes;
}

Mapping::~Mapping() {
  if (!bytes_.empty()) ::munmap(bytes_.data(), bytes_.size());
}

std::vector<Fd> reserve_descriptors(size_t count, const std::string& attempt) {
  std::vector<Fd> spares(count);
  for (Fd& spare : spares) {
    spare = Fd{::eventfd(0, EFD_CLOEXEC)};
    if (!spare && errno == EMFILE) throw failure(errno, attempt);
  }
  return spares;
}

size_t page_size() noexcept { return static_cast<size_t>(::sysconf(_SC_PAGESIZE)); }

}  // namespace perfhook::sys
