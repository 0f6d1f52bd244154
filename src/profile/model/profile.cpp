#include <perfhook/profile/profile.hpp>

namespace perfhook::profile {

std::vector<ValueType> value_types(const Profile& profile) {
  std::vector<ValueType> types{{"samples"}};
  for (const std::string& event : profile.with_events) {
    const bool is_clock = event.starts_with("cpu-clock") || event.starts_with("task-clock");
    types.push_back({event, is_clock ? Unit::nanoseconds : Unit::count});
  }
  types.push_back(profile.weight_type.value_or(
      profile.weight_is_time ? ValueType{"cpu", Unit::nanoseconds} : ValueType{profile.event}));
  return types;
}

}  // namespace perfhook::profile
