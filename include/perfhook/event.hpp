#pragma once

#include <perfhook/rate.hpp>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace perfhook {

namespace detail {
struct EventSpec;
}

/// Something that the kernel can count. Without modifiers it covers user and kernel mode.
///
///     Event a = events::cycles();
///     Event b = Event::parse("cycles/period=1000000/u");
class Event {
 public:
  /// Reads one event in perf's syntax.
  [[nodiscard]] static Event parse(std::string_view text);

  /// As it was written, modifiers included.
  [[nodiscard]] const std::string& name() const noexcept;
  /// The `period=` or `freq=` term.
  [[nodiscard]] std::optional<Rate> rate() const noexcept;

 private:
  friend struct detail::EventSpec;
  explicit Event(std::shared_ptr<const detail::EventSpec> spec) : spec_(std::move(spec)) {}

  std::shared_ptr<const detail::EventSpec> spec_;
};

namespace events {

[[nodiscard]] Event cycles();
[[nodiscard]] Event instructions();
[[nodiscard]] Event cpu_clock();
[[nodiscard]] Event task_clock();
[[nodiscard]] Event page_faults();
[[nodiscard]] Event minor_faults();
[[nodiscard]] Event context_switches();
[[nodiscard]] Event dummy();

}  // namespace events
}  // namespace perfhook
