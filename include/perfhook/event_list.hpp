#pragma once

#include <perfhook/event.hpp>

#include <string>
#include <utility>
#include <vector>

namespace perfhook {

namespace detail {
struct Access;
}

/// An event that has a name on this machine. Whether it can be counted shows when it is opened.
class ListedEvent {
 public:
  /// The name to give Event::parse(), which throws for the few events that need a further term.
  [[nodiscard]] const std::string& name() const noexcept { return name_; }
  [[nodiscard]] EventKind kind() const noexcept { return kind_; }
  /// A second name, or empty.
  [[nodiscard]] const std::string& alias() const noexcept { return alias_; }
  /// The vendor's words, or the terms that sysfs gives. Empty for a generic event.
  [[nodiscard]] const std::string& description() const noexcept { return description_; }

 private:
  friend struct detail::Access;
  ListedEvent(std::string name, EventKind kind, std::string alias = {},
              std::string description = {})
      : name_(std::move(name)),
        alias_(std::move(alias)),
        description_(std::move(description)),
        kind_(kind) {}

  std::string name_;
  std::string alias_;
  std::string description_;
  EventKind kind_;
};

/// The generic events, then those that PMUs name in sysfs. TracepointFormat lists tracepoints.
[[nodiscard]] std::vector<ListedEvent> list_events();

/// The events in the manual of this machine's CPU. Empty without libpfm4.
[[nodiscard]] std::vector<ListedEvent> list_vendor_events();

}  // namespace perfhook
