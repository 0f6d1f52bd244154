#pragma once

#include <perfhook/bpf/raw_map.hpp>

#include <optional>
#include <vector>

#include "sys/fd.hpp"

namespace perfhook::bpf::detail {

/// Takes all entries out of a hash that no handler is using.
///
/// While a task looks up or deletes through bpf(2), the kernel skips the tracing and overflow
/// programs on its CPU; if it is preempted there, it does so for whichever task runs next. Listing
/// keys does not have that effect, and nor does a program under BPF_PROG_TEST_RUN. So this lists
/// the keys, and has a small program of its own copy and delete them.
class Emptier {
 public:
  struct Entries {
    std::vector<std::byte> keys;
    std::vector<std::byte> values;
  };

  explicit Emptier(RawMap hash) : hash_(std::move(hash)) {}

  [[nodiscard]] const RawMap& hash() const noexcept { return hash_; }
  /// Does all that could fail for want of privileges or descriptors.
  void prepare();
  /// Appends to `taken`. If it throws, each entry is either there or still in the hash.
  void take_all(Entries& taken);

 private:
  struct Program {
    sys::Fd fd;
    RawMap keys;
    RawMap values;
  };

  [[nodiscard]] std::vector<std::byte> list_keys() const;

  RawMap hash_;
  std::optional<Program> program_;
};

}  // namespace perfhook::bpf::detail
