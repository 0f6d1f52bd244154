#include "perf/counter/user_page.hpp"

#include <sys/mman.h>

#include <utility>

#include "sys/fd.hpp"
#include "sys/file.hpp"

namespace perfhook::detail {

void UserPage::request([[maybe_unused]] perf_event_attr& attr) {
#if defined(__aarch64__)
  // A 64-bit counter may be two chained ones, which the kernel refuses to show to user space.
  constexpr uint64_t long_counter = 1;
  constexpr uint64_t user_access = 2;
  if ((attr.config1 & long_counter) == 0 &&
      sys::read_number("/proc/sys/kernel/perf_user_access") == 1) {
    attr.config1 |= user_access;
  }
#endif
}

UserPage::UserPage(int fd) {
  const size_t size = sys::page_size();
  void* owner = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (owner == MAP_FAILED) return;
  UserPage mapped;
  mapped.owner_ = static_cast<uint64_t*>(owner);
  *mapped.owner_ = claim_thread_token();
  if (::madvise(owner, size, MADV_WIPEONFORK) != 0) return;

  void* page = ::mmap(nullptr, size, PROT_READ, MAP_SHARED, fd, 0);
  if (page == MAP_FAILED) return;
  mapped.page_ = static_cast<perf_event_mmap_page*>(page);
  if (is_usable(*mapped.page_)) *this = std::move(mapped);
}

UserPage::UserPage(UserPage&& other) noexcept
    : page_(std::exchange(other.page_, nullptr)), owner_(std::exchange(other.owner_, nullptr)) {}

UserPage& UserPage::operator=(UserPage other) noexcept {
  std::swap(page_, other.page_);
  std::swap(owner_, other.owner_);
  return *this;
}

UserPage::~UserPage() {
  if (owner_ == nullptr) return;
  // In a forked child, something else may be mapped at that address by now.
  if (page_ != nullptr && *owner_ != 0) ::munmap(page_, sys::page_size());
  ::munmap(owner_, sys::page_size());
}

}  // namespace perfhook::detail
