#pragma once

#include <perfhook/count.hpp>
#include <perfhook/event.hpp>
#include <perfhook/loss.hpp>
#include <perfhook/target.hpp>

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

struct perf_event_attr;

namespace perfhook {
namespace detail {

template <class Counters, class Work>
auto measure(Counters& counters, Work&& work) {
  counters.reset();
  counters.enable();
  try {
    static_cast<void>(std::forward<Work>(work)());
  } catch (...) {
    counters.disable();
    throw;
  }
  counters.disable();
  return counters.read();
}

}  // namespace detail

struct CounterOptions {
  Target target{};
  /// Lets read_per_cpu() work for a thread or process, at the cost of descriptors for each CPU.
  /// Cgroups and the whole system are always counted per CPU.
  bool per_cpu = false;
  /// Edits each event's attr last, for bits that have no option. It must not change read_format.
  std::function<void(perf_event_attr&)> adjust_attr{};
};

/// Counts one event. It starts disabled, unless its target starts at an exec. Use it from one
/// thread at a time. The event's modifiers choose the modes, and make it pinned or exclusive:
/// "cycles:u", "cycles:D", "cycles:e".
///
///     Counter faults{events::page_faults()};
///     Count count = faults.measure([] { work(); });
class Counter {
 public:
  /// Counts the calling thread's user-mode instructions.
  Counter();
  explicit Counter(const Event& event, const CounterOptions& options = {});
  Counter(Counter&& other) noexcept;
  Counter& operator=(Counter&& other) noexcept;
  ~Counter();

  /// Starts counting. It does nothing while the counter waits for its target's exec.
  void enable();
  void disable();
  /// Starts the value and both times from zero again, those of exited children included.
  void reset();
  /// Switches every Counter and Group that the calling thread made, and no other perf event. No
  /// other thread may be using one of them meanwhile.
  static void enable_all();
  static void disable_all();

  /// The count since the counter was made or reset. For one thread or CPU it allocates nothing. A
  /// thread that reads its own running hardware counter makes no system call, where the machine
  /// allows.
  [[nodiscard]] Count read() const;
  /// The count of each CPU, by number. For a thread or process it needs CounterOptions::per_cpu.
  [[nodiscard]] std::map<int, Count> read_per_cpu() const;

  /// Resets, and counts while `work` runs. It ends disabled, even if `work` throws.
  template <class Work>
  Count measure(Work&& work) {
    return detail::measure(*this, std::forward<Work>(work));
  }

  /// Reopens the CPUs that have come online, which loss() counts as cpu_gaps. The totals, filter,
  /// program and breakpoint carry over.
  void refresh();
  [[nodiscard]] Loss loss() const;
  /// What the user should know about the counts, such as why an event never ran.
  [[nodiscard]] std::vector<std::string> notes() const;

  /// Counts only the hits of a tracepoint that match an ftrace filter, such as "fd == 1". It
  /// replaces any earlier one.
  void set_filter(const std::string& filter);
  /// Watches another events::breakpoint() from now on, and keeps the total.
  void move_breakpoint(const Event& breakpoint);
  /// Attaches a loaded BPF program for as long as the counter lives; the caller keeps its fd. On an
  /// event with a `period=` or `freq=` term it runs at each overflow. On a tracepoint the kernel
  /// runs it for every task, enabled or not: bpf::Tracepoint keeps a handler to a target.
  void attach_bpf(int program_fd);
  /// The ids of everyone's programs on this tracepoint.
  [[nodiscard]] std::vector<uint32_t> attached_programs() const;

  [[nodiscard]] const Event& event() const;
  /// The perf descriptor for each thread or CPU. They stay owned by the Counter, and may be
  /// replaced by refresh(), set_filter(), move_breakpoint() and attach_bpf().
  [[nodiscard]] std::vector<int> fds() const;
  /// The counter's only perf descriptor. Throws if it has several.
  [[nodiscard]] int fd() const;
  /// The kernel's id for the counter's only perf event. Throws if it has several.
  [[nodiscard]] uint64_t id() const;

 private:
  struct Impl;
  [[nodiscard]] Impl& impl() const;

  std::unique_ptr<Impl> impl_;
};

}  // namespace perfhook
