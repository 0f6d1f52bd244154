#pragma once

#include <perfhook/loss.hpp>
#include <perfhook/record.hpp>

#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "perf/event_set.hpp"
#include "sys/poller.hpp"

namespace perfhook::detail {

class Channel;

struct RingSetOptions {
  /// Empty for as much of `preferred_size` as the limits on locked memory allow.
  std::optional<size_t> size;
  size_t preferred_size = size_t{512} << 10;
  /// What the largest record needs.
  size_t least_size = 0;
  bool time_ordered = false;
  bool batch_wakeups = false;
};

/// The rings of one or more event sets, which it must outlive. A ring stays until its events are
/// closed and its last record is read.
///
///     rings.within_budget([&] { events.emplace(std::vector{rings.serve(request)}, target); });
///     rings.drain([](Record& record) { ... });
class RingSet {
 public:
  using Visitor = std::function<void(Record&)>;

  /// Each event is watched by `poller` while it is open.
  RingSet(sys::Poller& poller, const RingSetOptions& options);
  RingSet(const RingSet&) = delete;
  RingSet& operator=(const RingSet&) = delete;
  ~RingSet();

  /// Makes the request give each of its slots a ring, before its own `equip` runs. The slots that
  /// threads have on one CPU share one, or one for every few hundred threads.
  [[nodiscard]] EventRequest serve(EventRequest request);
  /// Calls `open`, and again with smaller rings while it runs out of locked memory.
  void within_budget(const std::function<void()>& open);

  /// Passes on each record that had been written when it was called.
  void drain(const Visitor& visit);
  void set_paused(bool paused);

  /// Gives ring_lost, and as `throttled` the stops among the records read so far.
  [[nodiscard]] Loss loss();
  [[nodiscard]] std::vector<std::string> notes() const;

 private:
  struct Source;
  class Writer;
  struct Cursor {
    uint64_t time;
    uint64_t must_reach;
    uint64_t end;
    Channel* channel;
  };

  std::shared_ptr<Channel> channel_for(Source& source, const Slot& slot, int fd);
  bool may_lock_any_memory();
  void deliver(Channel& channel, const Visitor& visit);
  void merge(const Visitor& visit);
  void drop_finished_channels() noexcept;

  sys::Owner owner_;
  sys::Poller& poller_;
  RingSetOptions options_;
  size_t size_;
  bool kernel_counts_drops_;
  std::optional<bool> has_ipc_lock_;
  bool paused_ = false;
  bool draining_ = false;
  std::vector<std::shared_ptr<Channel>> channels_;
  std::set<Writer*> writers_;
  std::vector<Cursor> cursors_;
  Loss settled_loss_;
};

/// Whether the kernel opens an event that has these attr bits, as far as the caller may find out.
bool kernel_accepts(const std::function<void(perf_event_attr&)>& configure);

}  // namespace perfhook::detail
