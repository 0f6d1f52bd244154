#pragma once

#include <memory>
#include <utility>

#include "sys/fd.hpp"
#include "sys/owner.hpp"

namespace perfhook::sys {

/// Owns the mapping of a perf event. The kernel leaves those out of a forked child, where the
/// addresses are unmapped or hold something else.
class EventMapping {
 public:
  EventMapping(Mapping mapping = {}) noexcept  // NOLINT(*-explicit-*)
      : mapping_(std::move(mapping)) {}
  EventMapping(EventMapping&&) noexcept = default;
  EventMapping& operator=(EventMapping other) noexcept {
    std::swap(mapping_, other.mapping_);
    std::swap(owner_, other.owner_);
    return *this;
  }
  ~EventMapping() {
    // Starting anew forgets the addresses without unmapping them.
    if (!is_present()) std::construct_at(&mapping_);
  }

  /// False in a forked child, which must not touch bytes().
  [[nodiscard]] bool is_present() const noexcept { return owner_.is_this_process(); }
  [[nodiscard]] std::span<std::byte> bytes() const noexcept { return mapping_.bytes(); }

 private:
  Mapping mapping_;
  Owner owner_;
};

}  // namespace perfhook::sys
