#include "sys/poller.hpp"

#include <sys/epoll.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>

#include "sys/failure.hpp"

namespace perfhook::sys {

Poller::Poller() : epoll_(::epoll_create1(EPOLL_CLOEXEC)) {
  if (!epoll_) throw failure(errno, "cannot make an epoll descriptor");
}

void Poller::add(int fd) {
  epoll_event interest{.events = EPOLLIN, .data = {.fd = fd}};
  if (::epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, fd, &interest) == 0) return;
  throw failure(errno, "cannot watch a descriptor with epoll",
                errno == ENOSPC ? "raise the sysctl fs.epoll.max_user_watches" : "");
}

void Poller::remove(int fd) noexcept {
  if (owner_.may_switch()) ::epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, fd, nullptr);
}

bool Poller::wait(std::chrono::milliseconds timeout) {
  std::array<epoll_event, 64> ready{};
  const int count =
      ::epoll_wait(epoll_.get(), ready.data(), ready.size(),
                   static_cast<int>(std::clamp<int64_t>(timeout.count(), -1, INT_MAX)));
  if (count < 0 && errno != EINTR) throw failure(errno, "cannot wait for records");
  bool undisturbed = count >= 0;
  for (int i = 0; i < count; ++i) {
    if ((ready[i].events & EPOLLHUP) == 0) continue;
    remove(ready[i].data.fd);
    undisturbed = false;
  }
  return undisturbed;
}

}  // namespace perfhook::sys
