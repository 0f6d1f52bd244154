#pragma once

#include <linux/perf_event.h>
#include <perfhook/record.hpp>

#include <cstring>

namespace perfhook::detail {

/// The value at `offset`, which the caller has checked. Records need no alignment.
template <class T>
T load_at(std::span<const std::byte> bytes, size_t offset) noexcept {
  T value;
  std::memcpy(&value, bytes.data() + offset, sizeof value);
  return value;
}

RecordLayout layout_of(const perf_event_attr& attr) noexcept;

/// Turns bytes into a Record, checking each length before it is used.
class RecordParser {
 public:
  static Record parse(std::span<const std::byte> bytes, const RecordLayout& layout);

  /// Tells apart the copies of an inherited event, each of which has its own counts.
  static uint64_t stream_id(const Sample& sample) noexcept { return sample.stream_id_; }
  static void set_deltas(Record& record, std::span<const uint64_t> deltas) noexcept {
    record.fields_.deltas_ = deltas;
  }

 private:
  RecordParser(Record& record, const RecordLayout& layout) noexcept;

  void read_sample();
  void read_side_record();
  void read_task_and_time();
  void read_stream_and_cpu();
  void read_values();
  void read_call_chain();
  void read_branches();
  Packed<uint64_t> read_registers(uint64_t mask);
  void read_user_stack();

  [[nodiscard]] bool has(uint64_t field) const noexcept {
    return (layout_.sample_type & field) != 0;
  }
  std::span<const std::byte> take(uint64_t count, size_t size_of_each = 1);
  template <class T = uint64_t>
  T next() {
    return load_at<T>(take(sizeof(T)), 0);
  }
  [[noreturn]] void reject(const char* problem) const;

  Record& record_;
  Sample& sample_;
  const RecordLayout& layout_;
  std::span<const std::byte> unread_;
};

/// Where the fields of the records between samples lie, from the start of the header.
namespace offsets {
constexpr size_t pid = 8, tid = 12;
constexpr size_t comm_name = 16;
constexpr size_t mmap_address = 16, mmap_size = 24, mmap_offset = 32, mmap_path = 40;
constexpr size_t mmap2_major = 40, mmap2_minor = 44, mmap2_inode = 48;
constexpr size_t mmap2_build_id_size = 40, mmap2_build_id = 44;
constexpr size_t mmap2_protection = 64, mmap2_flags = 68, mmap2_path = 72;
constexpr size_t task_parent_pid = 12, task_tid = 16, task_parent_tid = 20, task_time = 24;
constexpr size_t lost_count = 16, lost_samples_count = 8;
constexpr size_t throttle_time = 8;
}  // namespace offsets

}  // namespace perfhook::detail
