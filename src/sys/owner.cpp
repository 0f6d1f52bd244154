#include "sys/owner.hpp"

#include <poll.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include <perfhook/error.hpp>

#include <cerrno>
#include <new>

#include "base/text.hpp"
#include "sys/tasks.hpp"

namespace perfhook::sys {
namespace {

uint64_t pid_namespace_or_zero() noexcept {
  struct stat status {};
  return ::stat("/proc/self/ns/pid", &status) == 0 ? status.st_ino : 0;
}

Error belongs_to_parent(const char* handle) {
  return {ErrorKind::invalid_argument, formatted("this {} belongs to the parent process", handle),
          "make a new one after fork()"};
}

}  // namespace

Owner::Marks* Owner::map_marks() noexcept {
  void* page =
      ::mmap(nullptr, sizeof(Marks), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (page == MAP_FAILED) return nullptr;
  if (::madvise(page, sizeof(Marks), MADV_WIPEONFORK) == 0) return new (page) Marks{};
  ::munmap(page, sizeof(Marks));
  return nullptr;
}

Owner::Owner() noexcept : pid_(::getpid()) {
  const int callers_errno = errno;
  static Marks* const marks = map_marks();
  // A child inherits this, so its mark is above those of all its ancestors.
  static std::atomic<uint64_t> last_mark{0};
  marks_ = marks;
  if (marks != nullptr) {
    if (uint64_t none = 0; marks->own == none) {
      marks->pid_namespace = pid_namespace_or_zero();
      marks->own.compare_exchange_strong(none, ++last_mark);
    }
    mark_ = marks->own;
    pid_namespace_ = marks->pid_namespace;
  }
  errno = callers_errno;
}

bool Owner::has_my_pid() const noexcept { return ::getpid() == pid_; }

bool Owner::has_exited() const {
  if (pid_namespace_ == 0 || pid_namespace_ != pid_namespace_or_zero()) return false;
  const Fd process = open_pidfd(pid_);
  if (!process) return errno == ESRCH;
  // The parent of a daemon exits just after the fork, and the child may get here first.
  constexpr int milliseconds_to_exit = 100;
  pollfd exited{process.get(), POLLIN, 0};
  return ::poll(&exited, 1, milliseconds_to_exit) == 1;
}

void Owner::take_over(const char* handle) const {
  if (!has_exited()) throw belongs_to_parent(handle);
  marks_->inherited = mark_;
}

void Owner::require_this_process(const char* handle) const {
  if (!is_this_process()) throw belongs_to_parent(handle);
}

}  // namespace perfhook::sys
