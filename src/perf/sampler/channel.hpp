#pragma once

#include <perfhook/record.hpp>

#include <algorithm>
#include <optional>

#include "perf/event_set.hpp"
#include "perf/ring.hpp"

namespace perfhook::detail {

/// A ring, with all that is needed to read it and to tell whether it has dropped records.
class Channel {
 public:
  /// `holder`, if there is one, is the event that the ring was mapped from.
  Channel(Ring ring, const RecordLayout& layout, std::unique_ptr<EventSet> holder)
      : holder_(std::move(holder)), ring_(std::move(ring)), layout_(layout) {}

  [[nodiscard]] const Ring& ring() const noexcept { return ring_; }
  [[nodiscard]] int holder_fd() const noexcept { return holder_->slots().front().fd(); }

  [[nodiscard]] uint64_t time_of_front() { return Record::parse(ring_.front(), layout_).time(); }

  template <class Use>
  void consume(Use&& use) {
    ring_.consume([&](std::span<const std::byte> bytes) {
      longest_record_ = std::max(longest_record_, bytes.size());
      Record record = Record::parse(bytes, layout_);
      use(record);
    });
  }

  /// Gives the ring's head. The more often it is called, the fewer false alarms the next gives.
  uint64_t look() noexcept;
  /// The kernel tells of drops only in front of the next record that it can write. So there may be
  /// untold ones until a record has been read that came after the ring was paused or all but full.
  [[nodiscard]] bool may_hide_drops() noexcept;
  void note_pause() noexcept { last_drop_at_ = ring_.head(); }

 private:
  std::unique_ptr<EventSet> holder_;
  Ring ring_;
  RecordLayout layout_;
  size_t longest_record_ = 0;
  uint64_t seen_tail_ = 0;
  std::optional<uint64_t> last_drop_at_;
};

}  // namespace perfhook::detail
