#pragma once

#include <perfhook/event.hpp>
#include <perfhook/loss.hpp>
#include <perfhook/rate.hpp>
#include <perfhook/record.hpp>
#include <perfhook/target.hpp>

#include <chrono>
#include <concepts>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

struct perf_event_attr;

namespace perfhook {

/// What each sample carries besides ip, pid, tid, CPU, time and period. Sample describes them.
struct SampleFields {
  bool address = false;
  bool call_chain = false;
  bool user_registers = false;  ///< All the general ones.
  uint32_t user_stack = 0;      ///< Bytes: a multiple of 8, up to 65,528.
  bool raw = false;
  bool cgroup = false;
  bool weight = false;
  bool data_source = false;
  bool branches = false;
};

/// The records wanted besides samples. Those of loss and throttling always come.
struct RecordKinds {
  bool mmap = false;       ///< Executable mappings.
  bool data_mmap = false;  ///< All other mappings.
  bool build_id = false;   ///< In mappings, in place of the inode; a note if the kernel cannot.
  bool comm = false;
  bool task = false;  ///< Fork and exit. The kernel also sends them with any of the above.
  bool context_switch = false;
};

struct SamplerOptions {
  Target target{};
  /// Counted in one group with the sampled event, and read at each sample.
  std::vector<Event> members{};
  SampleFields fields{};
  RecordKinds records{};
  /// Bytes in each ring, rounded up to a power of two of at least a page. The default is 512 KiB,
  /// or less, with a note, where the limits on locked memory demand it.
  std::optional<size_t> ring_size{};
  /// Merges the CPUs' rings by time. A poll() that finds records then takes 1 ms longer.
  bool time_ordered = false;
  /// Wakes the reader when a ring is half full, which costs less than at every record.
  bool batch_wakeups = false;
  /// Edits the sampled event's attr last, for bits that have no option.
  std::function<void(perf_event_attr&)> adjust_attr{};
};

/// Takes a sample each time an event overflows. It starts disabled, unless its target starts at an
/// exec. Use it from one thread at a time. The event's modifiers choose the precision: "cycles:pp",
/// or "cycles:P" for the best that there is.
///
///     Sampler sampler{events::cycles(), Rate::period(1'000'000),
///                     {.members = {events::instructions()}}};
///     sampler.enable();
///     sampler.poll(100ms, [](const Sample& s) { use(s.ip(), s.deltas()); });
class Sampler {
 public:
  Sampler(const Event& event, Rate rate, const SamplerOptions& options = {});
  Sampler(Sampler&& other) noexcept;
  Sampler& operator=(Sampler&& other) noexcept;
  ~Sampler();

  /// Starts and stops the counting. Records that are waiting can still be polled.
  void enable();
  void disable();
  /// Stops and restarts the writing. Counting goes on, and what is not written is ring_lost.
  void pause();
  void resume();
  /// A new period or frequency from now on. It reopens the events, so Sample::values() start over.
  void set_rate(Rate rate);
  /// Reopens the CPUs that have come online, which loss() counts as cpu_gaps.
  void refresh();

  /// Waits up to `timeout` for records, passes each to `callback`, and gives their number. One that
  /// takes a Sample sees only samples, and one that takes a Record sees everything. A negative
  /// timeout has no end, but a signal cuts any wait short. It reads at most one ringful from each
  /// ring. If `callback` throws, the next call goes on with the next record. `callback` may call
  /// enable(), disable(), pause(), resume() and the const functions.
  template <class Callback>
  size_t poll(std::chrono::milliseconds timeout, Callback&& callback) {
    if constexpr (std::invocable<Callback&, const Sample&>) {
      return poll_samples(timeout, std::ref(callback));
    } else {
      return poll_records(timeout, std::ref(callback));
    }
  }
  /// Polls readable when poll() is worth calling. It stays owned by the Sampler.
  [[nodiscard]] int fd() const;

  /// What was lost since the Sampler was made. ring_lost includes drops that no LostRecord has told
  /// of yet. Before Linux 6.0 those cannot be counted, and Loss::is_exact() is false if there may
  /// be some.
  [[nodiscard]] Loss loss() const;
  /// Sentences for the user on anything that could not be done as asked.
  [[nodiscard]] std::vector<std::string> notes() const;
  /// What Record::parse() needs to read saved Record::bytes() later. set_rate() changes it.
  [[nodiscard]] RecordLayout layout() const;

 private:
  struct Impl;
  [[nodiscard]] Impl& impl() const;
  size_t poll_samples(std::chrono::milliseconds timeout,
                      const std::function<void(const Sample&)>& callback);
  size_t poll_records(std::chrono::milliseconds timeout,
                      const std::function<void(const Record&)>& callback);

  std::unique_ptr<Impl> impl_;
};

}  // namespace perfhook
