#pragma once

#include <perfhook/bpf/latency.hpp>

#include <string>
#include <vector>

namespace perfhook::bpf::detail {

/// What the probes at a call's two ends add to its time and its events.
class ProbeCost {
 public:
  /// Measures it now, on calls by this thread that do next to nothing, with probes of the same
  /// kind. Throws only if the events cannot be counted.
  ProbeCost(const Hook& hook, const std::vector<std::vector<Event>>& groups);

  /// Enters measured calls, of whose totals share_note() speaks.
  void add(const Calls& calls);

  [[nodiscard]] std::string cost_note() const;
  /// Empty if there is no total to compare with.
  [[nodiscard]] std::string share_note() const;

 private:
  struct Quantity {
    std::string name;
    std::optional<double> cost_per_call;
    double total = 0;
  };

  /// The time, then each event.
  std::vector<Quantity> quantities_;
  uint64_t calls_ = 0;
  std::string stand_in_;
  std::string obstacle_;
};

}  // namespace perfhook::bpf::detail
