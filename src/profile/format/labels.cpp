#include "profile/format/labels.hpp"

#include <perfhook/error.hpp>

#include <algorithm>

#include "base/loss_names.hpp"

namespace perfhook::profile::detail {
namespace {

std::string in_seconds(double nanoseconds) {
  return nanoseconds < 1e9 ? with_decimals(nanoseconds / 1e6, 1) + " ms"
                           : with_decimals(nanoseconds / 1e9, 2) + " s";
}

std::string in_unit(uint64_t amount, Unit unit) {
  if (unit == Unit::nanoseconds) return in_seconds(static_cast<double>(amount));
  return formatted("{}{}", amount, unit == Unit::bytes ? " bytes" : " events");
}

std::string losses(const Loss& loss) {
  using perfhook::detail::loss_names;
  std::string text;
  for (size_t kind = 0; kind < loss_names.size(); ++kind) {
    const Loss::Entry count = loss.get(static_cast<Loss::Kind>(kind));
    if (count > 0)
      text += formatted("{}{} {}", text.empty() ? "; loss: " : ", ", loss_names[kind], *count);
  }
  return text;
}

}  // namespace

void check_stacks(const Profile& profile) {
  for (const Stack& stack : profile.stacks) {
    if (stack.with.size() != profile.with_events.size()) {
      throw Error{ErrorKind::invalid_argument,
                  formatted("a stack has {} 'with' totals for {} events", stack.with.size(),
                            profile.with_events.size()),
                  "give each stack one total for each of the profile's with_events"};
    }
    const auto highest = std::max_element(stack.frames.begin(), stack.frames.end());
    if (highest != stack.frames.end() && *highest >= profile.frames.size()) {
      throw Error{ErrorKind::invalid_argument,
                  formatted("a stack refers to frame {} of {}", *highest, profile.frames.size()),
                  "a stack holds positions in the profile's frames, counted from 0"};
    }
  }
}

std::string label(std::string_view name) { return name.empty() ? "[unknown]" : printable(name); }

std::string share(uint64_t part, uint64_t whole) {
  return with_decimals(
             whole == 0 ? 0 : 100 * static_cast<double>(part) / static_cast<double>(whole), 2) +
         "%";
}

std::string summary(const Profile& profile) {
  uint64_t samples = 0;
  uint64_t weight = 0;
  uint64_t cut = 0;
  for (const Stack& stack : profile.stacks) {
    samples += stack.samples;
    weight += stack.weight;
    cut += stack.cut ? stack.samples : 0;
  }
  std::string text =
      formatted("{}{}{} ({})", samples, samples == 1 ? " sample of " : " samples of ",
                label(profile.event), in_unit(weight, value_types(profile).back().unit));
  if (profile.duration.count() > 0) {
    text += " over " + in_seconds(static_cast<double>(profile.duration.count()));
  }
  if (samples > 0) text += formatted("; {} reach their root", share(samples - cut, samples));
  return text + losses(profile.loss);
}

}  // namespace perfhook::profile::detail
