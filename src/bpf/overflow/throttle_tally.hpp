#pragma once

#include <perfhook/loss.hpp>

#include <list>
#include <memory>

#include "perf/ring.hpp"

namespace perfhook::bpf::detail {

/// Counts how often the kernel throttled some events. It tells of that only in their rings.
class ThrottleTally : public std::enable_shared_from_this<ThrottleTally> {
 public:
  /// Listens to an event until the result is released. An inherited event that follows its thread
  /// across CPUs can have no ring, which leaves the count unmeasured.
  std::shared_ptr<void> watch(int fd);
  /// Empties the rings.
  void collect();
  [[nodiscard]] const Loss& loss() const noexcept { return loss_; }

 private:
  void collect_from(perfhook::detail::Ring& ring);

  std::list<perfhook::detail::Ring> rings_;
  Loss loss_;
};

}  // namespace perfhook::bpf::detail
