#pragma once

#include <perfhook/bpf/stream.hpp>

#include "sys/poller.hpp"

namespace perfhook::bpf::detail {

/// The reading end of one map.
class StreamSource {
 public:
  /// Without a `record_size`, records may have any.
  StreamSource(RawMap map, std::optional<size_t> record_size)
      : map_(std::move(map)), record_size_(record_size) {}
  StreamSource(const StreamSource&) = delete;
  StreamSource& operator=(const StreamSource&) = delete;
  virtual ~StreamSource() = default;

  size_t poll(std::chrono::milliseconds timeout, const RawStream::Callback& callback);
  void refresh();
  [[nodiscard]] int fd() const noexcept { return poller_.fd(); }
  [[nodiscard]] const RawMap& map() const noexcept { return map_; }
  [[nodiscard]] virtual Loss loss() = 0;
  [[nodiscard]] virtual std::vector<std::string> notes() const { return {}; }

 protected:
  /// Passes on at most one ringful from each ring, without waiting.
  virtual size_t drain(const RawStream::Callback& callback) = 0;
  virtual void follow_cpus() {}

  /// Throws unless a record of `size` bytes, the last `most_padding` of which may be padding, can
  /// be what the reader expects.
  void check_size(size_t size, size_t most_padding) const {
    if (record_size_ && (size < *record_size_ || size - *record_size_ > most_padding)) {
      reject_size(size, most_padding);
    }
  }
  [[nodiscard]] sys::Poller& poller() noexcept { return poller_; }

 private:
  [[noreturn]] void reject_size(size_t size, size_t most_padding) const;
  void refuse_inside_callback() const;

  RawMap map_;
  std::optional<size_t> record_size_;
  sys::Poller poller_;
  bool polling_ = false;
};

std::shared_ptr<StreamSource> open_ring_buffer(const Object& object, RawMap map,
                                               std::optional<size_t> record_size);
std::shared_ptr<StreamSource> open_perf_buffer(RawMap map, std::optional<size_t> record_size,
                                               const PerfBufferOptions& options);

}  // namespace perfhook::bpf::detail
