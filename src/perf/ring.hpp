#pragma once

#include <linux/perf_event.h>
#include <perfhook/error.hpp>

#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "sys/event_mapping.hpp"

namespace perfhook::detail {

/// The reading end of a perf event's ring, for one thread at a time.
///
///     ring.drain([&](std::span<const std::byte> bytes) { use(Record::parse(bytes, layout)); });
class Ring {
 public:
  /// `data_size` is a power of two of at least a page. Empty, with errno set, if the kernel
  /// refuses: see explain_ring_failure().
  static std::optional<Ring> map(int event, size_t data_size);
  /// Takes a control page and the data that follows it.
  explicit Ring(sys::Mapping mapping);

  [[nodiscard]] size_t size() const noexcept { return data_.size(); }
  /// How many bytes the kernel has written so far, and how many have been given back to it. In a
  /// forked child, the ring stays empty.
  [[nodiscard]] uint64_t head() const noexcept {
    return mapping_.is_present() ? __atomic_load_n(&control_->data_head, __ATOMIC_ACQUIRE) : tail_;
  }
  [[nodiscard]] uint64_t tail() const noexcept { return tail_; }
  [[nodiscard]] bool empty() const noexcept { return head() == tail_; }

  /// The oldest record, of a ring whose head() is past its tail(). It is borrowed from the ring,
  /// or copied if it wraps, and valid until release().
  [[nodiscard]] std::span<const std::byte> front();
  /// Lets the kernel overwrite the oldest record.
  void release(size_t record_size) noexcept {
    tail_ += record_size;
    __atomic_store_n(&control_->data_tail, tail_, __ATOMIC_RELEASE);
  }

  /// Passes front() to `use` and then releases it, also if `use` throws.
  template <class Use>
  void consume(Use&& use) {
    const std::span<const std::byte> record = front();
    const Release when_done{*this, record.size()};
    use(record);
  }

  /// Consumes what has been written until now, so a fast writer cannot keep the caller here.
  template <class Use>
  size_t drain(Use&& use) {
    size_t count = 0;
    for (const uint64_t end = head(); tail_ < end; ++count) consume(use);
    return count;
  }

 private:
  struct Release {
    Ring& ring;
    size_t size;
    ~Release() { ring.release(size); }
  };

  sys::EventMapping mapping_;
  perf_event_mmap_page* control_;
  std::span<const std::byte> data_;
  std::unique_ptr<std::byte[]> wrapped_record_;
  uint64_t tail_;
};

/// `bytes` rounded up to a size that a ring can have. Throws above 1 GiB.
size_t ring_size_for(size_t bytes);

/// Why `count` rings of `data_size` bytes each could not be mapped.
Error explain_ring_failure(int errnum, size_t count, size_t data_size);

}  // namespace perfhook::detail
