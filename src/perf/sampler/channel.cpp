#include "perf/sampler/channel.hpp"

namespace perfhook::detail {

uint64_t Channel::look() noexcept {
  constexpr size_t room_for_lost_record = 72;
  // The size of a record that was dropped is unknown, but none is longer than 64 KiB.
  const size_t margin = std::max(longest_record_, std::min<size_t>(ring_.size() / 4, UINT16_MAX)) +
                        room_for_lost_record;
  const uint64_t head = ring_.head();
  // Since the last look, the ring has held at most what lies between the tail of then and `head`.
  if (head - seen_tail_ + margin > ring_.size()) last_drop_at_ = head;
  seen_tail_ = ring_.tail();
  return head;
}

bool Channel::may_hide_drops() noexcept {
  look();
  return last_drop_at_ && ring_.tail() <= *last_drop_at_;
}

}  // namespace perfhook::detail
