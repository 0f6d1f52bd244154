#pragma once

#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "symbols/code_source.hpp"

namespace perfhook::symbols::detail {

/// An executable range of a process.
struct MappedCode {
  uint64_t start = 0;
  uint64_t end = 0;
  /// Of `start` within the source.
  uint64_t offset = 0;
  std::shared_ptr<CodeSource> source;

  /// Null for generated code.
  [[nodiscard]] std::shared_ptr<ObjectFile> file() const;
};

/// What each process had mapped, over time. Facts are stored with their times and put together
/// only when asked for, so they may come in any order, as they do from one ring per CPU.
class AddressSpaces {
 public:
  /// From `time` on, the pid has what `parent` had at that moment, or with 0, nothing.
  void restart(pid_t pid, Timestamp time, pid_t parent = 0);
  void map(pid_t pid, MappedCode code, Timestamp time);
  void erase(pid_t pid) { histories_.erase(pid); }
  /// Drops what was replaced before `time`, and makes children independent of their parents.
  void forget_before(Timestamp time);

  /// Of the last restart up to `time`.
  [[nodiscard]] std::optional<Timestamp> start_of(pid_t pid,
                                                  Timestamp time = Timestamp::max()) const;
  /// Valid until the next change; null if nothing was mapped there.
  [[nodiscard]] const MappedCode* find(pid_t pid, uint64_t address, Timestamp time) const;
  /// In order of address, without overlaps.
  [[nodiscard]] std::vector<MappedCode> mappings(pid_t pid, Timestamp time) const;

 private:
  struct Entry {
    MappedCode code;
    /// The time, then the order of arrival, which is 0 for what forget_before() has settled.
    std::pair<Timestamp, uint64_t> order;
  };
  struct History {
    std::map<Timestamp, pid_t> restarts;
    std::multimap<uint64_t, Entry> by_start;
    uint64_t longest = 0;

    void add(Entry entry);
    [[nodiscard]] bool needs_settling(Timestamp time) const;
  };
  /// The part of one history that counts towards an address space.
  struct Layer {
    const History* history = nullptr;
    Timestamp from = Timestamp::min();
    Timestamp until{};
    pid_t parent = 0;

    [[nodiscard]] bool holds(const Entry& entry) const {
      return entry.order.first >= from && entry.order.first <= until;
    }
  };
  [[nodiscard]] std::optional<Layer> layer(pid_t pid, Timestamp time) const;
  [[nodiscard]] std::optional<Layer> layer_below(const Layer& above) const;

  std::map<pid_t, History> histories_;
  uint64_t arrivals_ = 0;
};

}  // namespace perfhook::symbols::detail
