#pragma once

#include <linux/perf_event.h>

#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>
#include <vector>

namespace perfhook::test {

/// Writes a record as the kernel would.
class RecordBytes {
 public:
  explicit RecordBytes(uint32_t type, uint16_t misc = 0) {
    const perf_event_header header{type, misc, 0};
    add(&header, sizeof header);
  }

  RecordBytes& words(std::initializer_list<uint64_t> values) {
    return add(values.begin(), values.size() * sizeof(uint64_t));
  }
  RecordBytes& ints(std::initializer_list<uint32_t> values) {
    return add(values.begin(), values.size() * sizeof(uint32_t));
  }
  RecordBytes& text(std::string_view characters) {
    return add(characters.data(), characters.size());
  }
  /// With its terminator and padding.
  RecordBytes& name(std::string_view characters) {
    const uint64_t zero = 0;
    return text(characters).add(&zero, sizeof zero - characters.size() % sizeof zero);
  }

  [[nodiscard]] std::span<const std::byte> bytes() const { return bytes_; }

 private:
  RecordBytes& add(const void* data, size_t size) {
    const auto* first = static_cast<const std::byte*>(data);
    for (size_t i = 0; i < size; ++i) bytes_.push_back(first[i]);
    const auto total = static_cast<uint16_t>(bytes_.size());
    std::memcpy(&bytes_[offsetof(perf_event_header, size)], &total, sizeof total);
    return *this;
  }

  std::vector<std::byte> bytes_;
};

inline std::string_view as_text(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

template <class Range>
std::vector<uint64_t> numbers(const Range& range) {
  return {range.begin(), range.end()};
}

}  // namespace perfhook::test
