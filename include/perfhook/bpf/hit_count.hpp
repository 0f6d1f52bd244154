#pragma once

#include <perfhook/bpf/hook.hpp>
#include <perfhook/bpf/stack_reader.hpp>
#include <perfhook/bpf/value.hpp>
#include <perfhook/loss.hpp>
#include <perfhook/target.hpp>

#include <memory>
#include <string>
#include <vector>

namespace perfhook::bpf {

struct HitCountOptions {
  Target target = Target::system();
  /// A TaskField's name, "arg0", "retval", "stack" or a tracepoint's field: see docs/one-liners.md.
  std::vector<std::string> by{};
  /// Room for keys between two drains, up to 4,194,304. Each takes 80 to 330 bytes in the kernel.
  uint64_t max_keys = 131'072;
  /// For the key "stack", whose value is a list of names from the root down.
  StackOptions stacks{};
};

/// Counts the hits of a hook by key, with a built-in handler. It starts at once. Use it from one
/// thread at a time.
///
///     HitCount opens{Hook::parse("syscall:openat"), {.by = {"comm"}}};
///     for (const Row& row : opens.drain()) use(row.key.at("comm"), row.value.as_unsigned());
class HitCount {
 public:
  /// An event's hits are its overflows. Without a rate, a software event or a breakpoint overflows
  /// each time that it happens; clocks and hardware events need one.
  explicit HitCount(const Hook& hook, const HitCountOptions& options = {});
  HitCount(HitCount&& other) noexcept;
  HitCount& operator=(HitCount&& other) noexcept;
  ~HitCount();

  /// The hits since the last drain, sorted by key. A key is a record with a field for each of
  /// HitCountOptions::by. Until stop(), it waits as RawAggregate::drain() does.
  [[nodiscard]] std::vector<Row> drain();
  /// With the key "stack", call this when fd() is readable, and about ten times a second. It waits
  /// only after thousands of new stacks, as drain() does.
  void poll();
  /// -1 without that key. It stays owned by the HitCount.
  [[nodiscard]] int fd() const;
  /// Ends the counting for good. The next drain gives the rest.
  void stop();
  /// Follows CPU hotplug, removed cgroups and replaced files, as Attachment::refresh() does. Call
  /// it about once a second.
  void refresh();
  /// The programs or libraries that a uprobe or USDT probe is in now.
  [[nodiscard]] std::vector<std::string> files() const;

  /// Since it was made. map_full counts the hits whose key found no room.
  [[nodiscard]] Loss loss() const;
  [[nodiscard]] std::vector<std::string> notes() const;

 private:
  struct Impl;
  [[nodiscard]] Impl& impl() const;

  std::unique_ptr<Impl> impl_;
};

}  // namespace perfhook::bpf
