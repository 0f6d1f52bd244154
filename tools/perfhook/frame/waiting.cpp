#include "frame/waiting.hpp"

#include <poll.h>

#include <algorithm>

namespace perfhook::cli {

void wait_for_any(const std::vector<int>& fds, Clock::time_point deadline) {
  using namespace std::chrono_literals;
  std::vector<pollfd> watched;
  watched.reserve(fds.size());
  for (const int fd : fds) watched.push_back({fd, POLLIN, 0});
  const auto left = std::max<std::chrono::nanoseconds>(deadline - Clock::now(), 0s);
  const timespec timeout{left / 1s, (left % 1s).count()};
  ppoll(watched.data(), watched.size(), &timeout, nullptr);
}

}  // namespace perfhook::cli
