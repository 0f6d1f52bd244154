#pragma once

#include <perfhook/bpf/measurement.hpp>
#include <perfhook/bpf/stack_reader.hpp>
#include <perfhook/event.hpp>
#include <perfhook/profile/profile.hpp>
#include <perfhook/target.hpp>

#include <optional>
#include <string>
#include <vector>

namespace perfhook::profile {

struct ProfilerOptions {
  /// Whose stacks to sample. The default is the calling thread.
  Target target{};
  /// What to sample. The default is cycles, or cpu-clock with a note where there is no PMU.
  std::optional<Event> event{};
  /// How often to sample. The default is the event's own term, or else 999 Hz, or every hit of a
  /// tracepoint.
  std::optional<Rate> rate{};
  /// Up to 8 events. A sample gets what each rose in its thread since that thread's last sample.
  std::vector<Event> with{};
  bpf::StackOptions stacks{};
  /// The most different stacks that the kernel holds. poll() takes them out at a quarter of this.
  uint32_t max_stacks = 32'768;
};

/// Samples stacks and adds them up in the kernel.
///
///     Profiler profiler{{.target = Target::process(pid)}};
///     while (running) profiler.poll(100ms);
///     profiler.stop();
///     std::string svg = to_flame_graph(profiler.drain());
class Profiler : public bpf::Measurement {
 public:
  explicit Profiler(const ProfilerOptions& options = {});

  /// What has been sampled, and lost, since the previous drain(). Each sample is in exactly one.
  [[nodiscard]] Profile drain();

  /// The event that is sampled.
  [[nodiscard]] const Event& event() const;
  /// How many samples have been taken since the start.
  [[nodiscard]] uint64_t samples() const;

 private:
  struct Impl;
  [[nodiscard]] Impl& impl() const;
};

}  // namespace perfhook::profile
