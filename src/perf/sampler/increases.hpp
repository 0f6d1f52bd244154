#pragma once

#include <perfhook/record.hpp>

#include <cstdint>
#include <optional>
#include <unordered_map>
#include <vector>

namespace perfhook::detail {

/// Works out Sample::deltas(). Each copy of a group, one for a thread and CPU, counts from zero and
/// overflows by itself, so a sample is compared with the previous one of its own copy.
class Increases {
 public:
  /// Fills in a sample's deltas, which last until the next call.
  void apply(Record& record);
  /// Frees what is kept for a thread that had its own copies.
  void thread_ended(int tid, uint64_t time) { exits_in_this_round_[tid] = time; }
  /// The same for all copies older than the event with this id, which has replaced them.
  void reopened(uint64_t first_new_id) { oldest_live_id_ = first_new_id; }
  /// To be called each time all rings have been read to their ends. A thread's last samples may
  /// lie in another ring than its exit, so it is forgotten only one such round later.
  void finish_round();

  [[nodiscard]] size_t copies_remembered() const noexcept { return previous_.size(); }

 private:
  struct Previous {
    int tid = 0;
    uint64_t time = 0;
    std::vector<uint64_t> values;
  };
  using ExitTimes = std::unordered_map<int, uint64_t>;

  std::unordered_map<uint64_t, Previous> previous_;
  std::vector<uint64_t> deltas_;
  std::optional<uint64_t> oldest_live_id_;
  ExitTimes exits_in_this_round_;
  ExitTimes exits_in_last_round_;
};

}  // namespace perfhook::detail
