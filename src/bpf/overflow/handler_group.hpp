#pragma once

#include <list>
#include <optional>
#include <string>
#include <vector>

#include "perf/event_set.hpp"

namespace perfhook::bpf::detail {

/// The event set of one or more attachments that are scheduled together. A disabled or closed
/// leader would hold off or scatter the rest, so the lead passes to an attachment that is enabled.
class HandlerGroup {
 public:
  using Requests = std::vector<perfhook::detail::EventRequest>;
  struct Part {
    Requests requests;  ///< The handler's event, then its counters.
    bool enabled = true;
  };
  using Ticket = std::list<Part>::iterator;

  /// Opens nothing until the first join().
  HandlerGroup(Target target, int leader_fd) : target_(std::move(target)), leader_fd_(leader_fd) {}

  Ticket join(Requests requests);
  void leave(Ticket part) noexcept;
  void set_enabled(Ticket part, bool enabled);
  void set_rate(Ticket part, Rate rate);
  void refresh();

  [[nodiscard]] const Target& target() const noexcept { return target_; }
  /// The fds of that part's first event.
  [[nodiscard]] std::vector<int> fds(Ticket part) const;
  [[nodiscard]] std::optional<uint64_t> cpu_gaps() const;
  [[nodiscard]] std::vector<std::string> notes() const;

 private:
  perfhook::detail::EventSet& open_set();
  [[nodiscard]] size_t position_of(Ticket part) const;
  void reopen_led_by(Ticket leader);

  Target target_;
  int leader_fd_;
  /// In the order of the set's events. If any part is enabled, the first is.
  std::list<Part> parts_;
  std::optional<perfhook::detail::EventSet> set_;
  std::string why_closed_;
};

}  // namespace perfhook::bpf::detail
