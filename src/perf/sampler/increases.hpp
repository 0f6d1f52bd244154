#pragma once

#include <perfhook/record.hpp>

#include <cstdint>
#include <functional>
#include <unordered_map>
#include <vector>

namespace perfhook::detail {

/// Works out Sample::deltas(). Each copy of a group, one for a thread and CPU, counts from zero and
/// overflows by itself, so a sample is compared with the previous one of its own copy.
class Increases {
 public:
  /// `has_ended` tells whether the copies that last sampled a thread are gone. Exit records would
  /// too, but they would take room in the rings and add to the count of what was lost.
  explicit Increases(std::function<bool(int tid)> has_ended) : has_ended_(std::move(has_ended)) {}

  /// Fills in a sample's deltas, which last until the next call.
  void apply(Record& record);
  /// The copies older than the event with this id have been closed.
  void reopened(uint64_t first_new_id) noexcept { oldest_open_id_ = first_new_id; }
  /// To be called each time all rings have been read to their ends. A copy's last samples may still
  /// be waiting when it is found to be gone, so it is forgotten only one such round later.
  void finish_round();

  [[nodiscard]] size_t copies_remembered() const noexcept { return previous_.size(); }

 private:
  static constexpr size_t few_copies = 256;

  struct Previous {
    int tid = 0;
    std::vector<uint64_t> values;
  };

  std::function<bool(int tid)> has_ended_;
  std::unordered_map<uint64_t, Previous> previous_;
  std::vector<uint64_t> deltas_;
  std::vector<uint64_t> gone_;
  uint64_t oldest_open_id_ = 0;
  size_t next_sweep_at_ = few_copies;
};

}  // namespace perfhook::detail
