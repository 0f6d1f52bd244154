#pragma once

#include <perfhook/sample.hpp>
#include <perfhook/side_records.hpp>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

namespace perfhook {

/// What shapes an event's records: the fields of its `perf_event_attr` that have these names.
struct RecordLayout {
  uint64_t sample_type = 0;
  uint64_t read_format = 0;
  uint64_t branch_sample_type = 0;
  uint64_t sample_regs_user = 0;
  uint64_t sample_regs_intr = 0;
  /// What Sample::period() gives where samples do not carry their own.
  uint64_t sample_period = 0;
  bool sample_id_all = false;
};

/// One record of a perf ring. It borrows its bytes, and so does all that it hands out.
///
///     if (const Sample* sample = record.sample()) count(sample->ip());
///     if (const auto mapped = record.mmap()) remember(mapped->address(), mapped->path());
class Record {
 public:
  /// Reads the record at the start of `bytes`; the next one starts bytes().size() further on. The
  /// bytes may come from anywhere, in this machine's byte order. It allocates nothing, unless it
  /// throws because they are cut short or contradict `layout`.
  [[nodiscard]] static Record parse(std::span<const std::byte> bytes, const RecordLayout& layout);

  // At most one of these has a value. A record of any other kind has only type() and bytes().
  [[nodiscard]] const Sample* sample() const noexcept;
  [[nodiscard]] std::optional<MmapRecord> mmap() const noexcept;
  [[nodiscard]] std::optional<CommRecord> comm() const noexcept;
  [[nodiscard]] std::optional<TaskRecord> fork() const noexcept;
  [[nodiscard]] std::optional<TaskRecord> exit() const noexcept;
  [[nodiscard]] std::optional<SwitchRecord> context_switch() const noexcept;
  [[nodiscard]] std::optional<LostRecord> lost() const noexcept;
  [[nodiscard]] std::optional<ThrottleRecord> throttle() const noexcept;

  // Who ran, where and when, as it was written. What Sample says of these fields holds here too.
  [[nodiscard]] int pid() const noexcept { return fields_.pid(); }
  [[nodiscard]] int tid() const noexcept { return fields_.tid(); }
  [[nodiscard]] int cpu() const noexcept { return fields_.cpu(); }
  [[nodiscard]] uint64_t time() const noexcept { return fields_.time(); }

  /// The kernel's PERF_RECORD_* number.
  [[nodiscard]] uint32_t type() const noexcept { return type_; }
  /// All of it, header included.
  [[nodiscard]] std::span<const std::byte> bytes() const noexcept { return bytes_; }

 private:
  friend class detail::RecordParser;
  Record() = default;

  template <class View>
  [[nodiscard]] std::optional<View> view_if(bool matches) const noexcept;

  std::span<const std::byte> bytes_;
  size_t trailer_size_ = 0;
  uint32_t type_ = 0;
  Sample fields_;
};

}  // namespace perfhook
