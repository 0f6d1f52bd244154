#pragma once

#include <perfhook/bpf/stack_reader.hpp>
#include <perfhook/event.hpp>
#include <perfhook/profile/profile.hpp>
#include <perfhook/target.hpp>

#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace perfhook::profile {

struct ProfilerOptions {
  /// The default is the calling thread.
  Target target{};
  /// The default is cycles, or cpu-clock with a note where there is no PMU.
  std::optional<Event> event{};
  /// The default is the event's own term, or else 999 Hz, or every hit of a tracepoint.
  std::optional<Rate> rate{};
  /// Up to 8 events. A sample gets what each rose in its thread since that thread's last sample.
  std::vector<Event> with{};
  bpf::StackOptions stacks{};
  /// Room in the kernel for different stacks. poll() empties it when it is a quarter full.
  uint32_t max_stacks = 32'768;
};

/// Samples stacks and adds them up in the kernel, from its construction on. Use it from one thread
/// at a time.
///
///     Profiler profiler{{.target = Target::process(pid)}};
///     while (running) profiler.poll(100ms);
///     profiler.stop();
///     std::string svg = to_flame_graph(profiler.drain());
class Profiler {
 public:
  explicit Profiler(const ProfilerOptions& options = {});
  Profiler(Profiler&& other) noexcept;
  Profiler& operator=(Profiler&& other) noexcept;
  ~Profiler();

  /// Takes in new stacks and mappings, after waiting up to `timeout` for some. Call it when fd()
  /// is readable, and about ten times a second.
  void poll(std::chrono::milliseconds timeout);
  /// It stays owned by the Profiler.
  [[nodiscard]] int fd() const;
  /// Follows CPU hotplug, and frees what exited processes left. Call it about once a second.
  void refresh();
  /// Ends the sampling for good.
  void stop();

  /// What has been sampled, and lost, since the previous drain(). Each sample is in exactly one.
  /// Before stop(), it waits for running handlers, typically 5 to 30 ms.
  [[nodiscard]] Profile drain();

  /// The one that is sampled.
  [[nodiscard]] const Event& event() const;
  /// These three count from the start.
  [[nodiscard]] uint64_t samples() const;
  [[nodiscard]] Loss loss() const;
  [[nodiscard]] std::vector<std::string> notes() const;

 private:
  struct Impl;
  [[nodiscard]] Impl& impl() const;

  std::unique_ptr<Impl> impl_;
};

}  // namespace perfhook::profile
