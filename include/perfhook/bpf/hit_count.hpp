#pragma once

#include <perfhook/bpf/hook.hpp>
#include <perfhook/bpf/measurement.hpp>
#include <perfhook/bpf/stack_reader.hpp>
#include <perfhook/bpf/value.hpp>
#include <perfhook/target.hpp>

#include <string>
#include <vector>

namespace perfhook::bpf {

struct HitCountOptions {
  Target target = Target::system();
  /// The keys to count by. Each is a TaskField's name, "arg0", "retval", "stack" or a tracepoint's
  /// field: see docs/one-liners.md.
  std::vector<std::string> by{};
  /// The most keys between two drains, up to 4,194,304. Each takes 80 to 330 bytes in the kernel.
  uint64_t max_keys = 131'072;
  /// How stacks are taken for the key "stack", whose value is a list of names from the root down.
  StackOptions stacks{};
};

/// Counts the hits of a hook by key, with a built-in handler. In its loss(), map_full counts the
/// hits whose key found no room.
///
///     HitCount opens{Hook::parse("syscall:openat"), {.by = {"comm"}}};
///     for (const Row& row : opens.drain()) use(row.key.at("comm"), row.value.as_unsigned());
class HitCount : public Measurement {
 public:
  /// An event's hits are its overflows. Without a rate, a software event or a breakpoint overflows
  /// each time that it happens; clocks and hardware events need one.
  explicit HitCount(const Hook& hook, const HitCountOptions& options = {});

  /// The hits since the last drain, sorted by key. A key is a record with a field for each of
  /// HitCountOptions::by.
  [[nodiscard]] std::vector<Row> drain();

 private:
  struct Impl;
  [[nodiscard]] Impl& impl() const;
};

}  // namespace perfhook::bpf
