#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace perfhook {

namespace detail {
struct FormatReader;
}

/// How a field's bytes are to be read. More layouts may be added.
enum class FieldLayout {
  scalar,    ///< An integer, enum or pointer.
  array,     ///< Elements in place.
  data_loc,  ///< 32 bits: the data's length above, its offset from the record's start below.
  rel_loc,   ///< As data_loc, but the offset counts from the end of this field.
};

/// One field of the record that a tracepoint writes.
class TracepointField {
 public:
  [[nodiscard]] const std::string& name() const noexcept { return name_; }
  /// As the kernel declares it: "pid_t", "char[16]", "__data_loc char[]".
  [[nodiscard]] const std::string& type() const noexcept { return type_; }
  [[nodiscard]] size_t offset() const noexcept { return offset_; }
  /// Its bytes in the record. An array of size 0 runs to the record's end.
  [[nodiscard]] size_t size() const noexcept { return size_; }
  [[nodiscard]] bool is_signed() const noexcept { return is_signed_; }
  [[nodiscard]] FieldLayout layout() const noexcept { return layout_; }
  /// Whether the record holds its text. A `char *` is only an address.
  [[nodiscard]] bool is_string() const noexcept { return is_string_; }

 private:
  friend struct detail::FormatReader;
  TracepointField() = default;

  std::string name_;
  std::string type_;
  size_t offset_ = 0;
  size_t size_ = 0;
  FieldLayout layout_ = FieldLayout::scalar;
  bool is_signed_ = false;
  bool is_string_ = false;
};

/// What the running kernel says of one tracepoint. tracefs need not be mounted if the caller has
/// CAP_SYS_ADMIN; the variable PERFHOOK_TRACEFS names a mount to use instead of any other.
///
///     size_t at = TracepointFormat::find("sched", "sched_switch").field("next_pid").offset();
class TracepointFormat {
 public:
  /// Looks a tracepoint up. Throws not_found, with near matches, if the kernel lacks it, and
  /// not_permitted or not_supported if tracefs is out of reach.
  [[nodiscard]] static TracepointFormat find(std::string_view category, std::string_view name);
  /// The tracepoints that match two shell patterns, sorted.
  [[nodiscard]] static std::vector<TracepointFormat> list(std::string_view category = "*",
                                                          std::string_view name = "*");

  [[nodiscard]] const std::string& category() const noexcept { return category_; }
  [[nodiscard]] const std::string& name() const noexcept { return name_; }
  /// perf_event_attr's config.
  [[nodiscard]] uint64_t id() const noexcept { return id_; }
  /// The record's fields, without the `common_` header, which a BPF program cannot read.
  [[nodiscard]] const std::vector<TracepointField>& fields() const noexcept { return fields_; }
  /// One field by name. Throws not_found, with near matches, if there is none.
  [[nodiscard]] const TracepointField& field(std::string_view name) const;

 private:
  friend struct detail::FormatReader;
  TracepointFormat() = default;

  std::string category_;
  std::string name_;
  uint64_t id_ = 0;
  std::vector<TracepointField> fields_;
};

}  // namespace perfhook
