#include <perfhook/event.hpp>

#include "event/event_spec.hpp"

namespace perfhook {

const std::string& Event::name() const noexcept { return spec_->name; }

std::optional<Rate> Event::rate() const noexcept { return spec_->rate; }

}  // namespace perfhook
