#include <perfhook/event.hpp>

#include <linux/perf_event.h>

#include "event/event_spec.hpp"
#include "event/modifiers.hpp"

namespace perfhook {

const std::string& Event::name() const noexcept { return spec_->name; }

std::optional<Rate> Event::rate() const noexcept { return spec_->rate; }

EventKind Event::kind() const noexcept { return spec_->kind; }

const std::string& Event::generic_name() const noexcept { return spec_->generic_name; }

uint32_t Event::type() const noexcept { return spec_->encodings.front().type; }

uint64_t Event::config() const noexcept { return spec_->encodings.front().config; }

double Event::scale() const noexcept { return spec_->scale; }

const std::string& Event::unit() const noexcept { return spec_->unit; }

bool Event::is_clock() const noexcept {
  return type() == PERF_TYPE_SOFTWARE &&
         (config() == PERF_COUNT_SW_CPU_CLOCK || config() == PERF_COUNT_SW_TASK_CLOCK);
}

bool Event::needs_hardware_pmu() const noexcept {
  return kind() == EventKind::hardware || kind() == EventKind::cache || kind() == EventKind::raw;
}

bool Event::is_uncore() const noexcept { return spec_->encodings.front().uncore; }

bool Event::counts_user() const noexcept { return !spec_->modifiers.exclude_user; }

bool Event::counts_kernel() const noexcept { return !spec_->modifiers.exclude_kernel; }

Event Event::with_modifiers(std::string_view letters) const {
  detail::EventSpec spec = *spec_;
  detail::add_modifiers(spec, letters, detail::EventText{letters});
  return spec.to_event();
}

Event Event::user_only() const {
  detail::EventSpec spec = *spec_;
  std::erase_if(spec.letters, [](char letter) { return letter == 'k' || letter == 'h'; });
  return spec.to_event().with_modifiers("u");
}

}  // namespace perfhook
