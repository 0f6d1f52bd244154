#include "bpf/overflow/throttle_tally.hpp"

#include <cstring>

namespace perfhook::bpf::detail {

using perfhook::detail::Ring;

std::shared_ptr<void> ThrottleTally::watch(int fd) {
  // A throttled event writes two records of 32 bytes each tick, so this lasts a second at HZ=1000.
  constexpr size_t ring_bytes = 65536;
  std::optional<Ring> ring = Ring::map(fd, perfhook::detail::ring_size_for(ring_bytes));
  if (!ring) {
    loss_.add(Loss::Kind::throttled, std::nullopt);
    return nullptr;
  }
  const auto entry = rings_.insert(rings_.end(), std::move(*ring));
  return {nullptr, [self = shared_from_this(), entry](void*) {
            self->collect_from(*entry);
            self->rings_.erase(entry);
          }};
}

void ThrottleTally::collect() {
  for (Ring& ring : rings_) collect_from(ring);
}

void ThrottleTally::collect_from(Ring& ring) {
  // A handler that returns non-zero has its samples written here too, and may crowd records out.
  constexpr size_t room_for_a_record = 256;
  if (ring.head() - ring.tail() + room_for_a_record > ring.size()) {
    loss_.add(Loss::Kind::throttled, std::nullopt);
  }
  ring.drain([&](std::span<const std::byte> record) {
    perf_event_header header{};
    std::memcpy(&header, record.data(), sizeof header);
    if (header.type == PERF_RECORD_THROTTLE) loss_.add(Loss::Kind::throttled, 1);
  });
}

}  // namespace perfhook::bpf::detail
