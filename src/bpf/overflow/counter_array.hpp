#pragma once

#include <perfhook/bpf/raw_map.hpp>

#include <map>
#include <memory>
#include <vector>

#include "sys/owner.hpp"

namespace perfhook::bpf::detail {

/// A perf event array whose entries live as long as their slots. The array holds its own reference
/// to each event, so closing the fd alone would leave it counting.
class CounterArray : public std::enable_shared_from_this<CounterArray> {
 public:
  /// Throws unless the map is a perf event array. Closing the map file that inserted an event
  /// empties its entry, so this keeps that file open.
  explicit CounterArray(RawMap map);

  /// Puts the event at index `cpu` until the result is released. `fd` must stay open that long.
  std::shared_ptr<void> insert(int cpu, int fd);

 private:
  void withdraw(int cpu, int fd) noexcept;

  sys::Owner owner_;
  RawMap map_;
  /// While a set is reopened, a CPU has two events, and either may be the one that stays.
  std::map<int, std::vector<int>> events_;
};

}  // namespace perfhook::bpf::detail
