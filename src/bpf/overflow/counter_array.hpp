#pragma once

#include <perfhook/bpf/raw_map.hpp>

#include <atomic>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "bpf/attach/remark.hpp"
#include "bpf/object/access.hpp"
#include "sys/owner.hpp"

namespace perfhook::bpf::detail {

/// One user's entries in a perf event array, which live as long as their slots. The array holds its
/// own reference to each event, so closing the fd alone would leave it counting.
///
/// An index holds one event. If several are put there, by this user or by others, the newest that
/// is still open has it. So a reopened or replaced attachment takes over without a gap.
class CounterArray : public std::enable_shared_from_this<CounterArray> {
 public:
  enum class Holds { counters, outputs };
  /// Told of each event that comes to stand at an index, with the count that it has by then.
  using Restart = std::function<void(int index, uint64_t count)>;

  /// Throws unless the map is a perf event array. Closing the map file that inserted an event
  /// empties its entry, so this keeps that file open.
  explicit CounterArray(RawMap map, Holds holds = Holds::counters, Restart restart = {});

  /// Puts the event at index `cpu` until the result is released. `fd` must stay open that long.
  std::shared_ptr<void> insert(int cpu, int fd);

  /// Says so if another user has taken one of this one's indexes, or is waiting for one.
  [[nodiscard]] std::vector<std::string> notes() const;
  /// Whether any user in this process has a counter in the map with that id.
  static bool has_counters(uint32_t map_id);

 private:
  struct Users;

  void withdraw(int cpu, int fd) noexcept;

  sys::Owner owner_;
  RawMap map_;
  uint32_t map_id_ = 0;
  Holds holds_;
  Restart restart_;
  std::atomic<bool> was_displaced_ = false;
};

/// Notes each perf event array from which the handler reads a counter, while it holds none.
Remark remark_on_missing_counters(const Object& object, const Handler& handler);

}  // namespace perfhook::bpf::detail
