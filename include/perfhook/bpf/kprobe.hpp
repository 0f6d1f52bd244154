#pragma once

#include <perfhook/bpf/builder.hpp>

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace perfhook::bpf {

/// Runs a SEC("kprobe") handler in a kernel function.
///
///     auto attached = Kprobe{"vfs_read"}.on_return().handler("on_done").pid(p).attach(object);
class Kprobe : public Builder<Kprobe> {
 public:
  /// A name, a shell pattern ("vfs_*") or an address ("0xffffffff81234560"). A name that the
  /// compiler changed, as to "name.isra.0", is found, with a note. One that several functions share
  /// is refused; a pattern covers them all.
  explicit Kprobe(std::string function) : functions_{std::move(function)} {}

  Kprobe& on_return() {
    on_return_ = true;
    return *this;
  }
  /// The instruction so many bytes into the function. Not with on_return() or a pattern.
  Kprobe& offset(uint64_t bytes) {
    offset_ = bytes;
    return *this;
  }
  /// What to probe on a kernel that has none of the functions named so far.
  Kprobe& or_else(std::string function) {
    functions_.push_back(std::move(function));
    return *this;
  }

  [[nodiscard]] Attachment attach(const Object& object) const;

  /// The functions that match a shell pattern and can be probed, sorted. Like attach(), it throws
  /// not_supported on a kernel without kprobes.
  [[nodiscard]] static std::vector<std::string> search(std::string_view pattern = "*");

 private:
  std::vector<std::string> functions_;
  uint64_t offset_ = 0;
  bool on_return_ = false;
};

}  // namespace perfhook::bpf
