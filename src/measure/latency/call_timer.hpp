#pragma once

#include <perfhook/bpf/latency.hpp>

#include <functional>
#include <list>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "bpf/uprobe/call_plan.hpp"
#include "measure/frame/measurement_impl.hpp"
#include "measure/frame/slice_counters.hpp"
#include "measure/values/hit_keys.hpp"
#include "sys/unshared_fd.hpp"

namespace perfhook::bpf::detail {

/// latency.bpf.c, loaded, with its counters and its hooks on the scheduler.
class CallTimer : public Measurement::Impl {
 public:
  /// Throws if the program cannot read so many counters.
  static uint32_t counters_needed(const LatencyOptions& options);

  CallTimer(Hook::Kind kind, HitKeys keys, const LatencyOptions& options);

  /// Starts timing the calls of a function or system call. `prepare` is called first, while the
  /// counters are still off the PMU.
  void attach(const Hook& hook, const Target& target,
              const std::function<void(CallShape)>& prepare = {});
  /// What the kernel skipped of the returns. For a uprobe, that is part of loss().
  [[nodiscard]] Loss return_loss() const { return exits_ ? exits_->hook_loss() : Loss{}; }

  std::vector<Calls> drain();

  /// Those whose thread went on, or ended, with no return seen.
  [[nodiscard]] uint64_t unreturned_calls() const;
  /// Only once the handlers have stopped.
  [[nodiscard]] uint64_t calls_under_way() const;
  [[nodiscard]] Loss loss() const override;
  [[nodiscard]] std::vector<std::string> notes() const override;

 private:
  struct Gathered {
    Histogram times;
    std::optional<perfhook_slice> sums;
  };

  void prepare_to_absorb() override;
  void absorb(size_t aggregate, const Tally& tally, size_t entry) override;
  [[nodiscard]] Object load(const LatencyOptions& options) const;
  void hook(const char* handler, const char* tracepoint);

  Hook::Kind kind_;
  HitKeys keys_;
  Object object_;
  std::list<RawAggregate> with_losses_;
  std::optional<SliceCounters> counters_;
  Global<uint64_t> unreturned_calls_, early_calls_, too_deep_calls_, uncounted_calls_;
  RawMap calls_;
  std::vector<sys::UnsharedFd> hooks_;
  /// A uprobe has one attachment for both ends.
  std::optional<Attachment> exits_, entries_;
  std::map<Value, Gathered> gathered_;
};

}  // namespace perfhook::bpf::detail
