#include "profile/source/call_paths.hpp"

#include <perfhook/profile/profiler.hpp>

#include <algorithm>
#include <cstring>

namespace perfhook::profile::detail {
namespace {

std::string text_of_comm(const perfhook_comm& comm) {
  return {comm.text, ::strnlen(comm.text, sizeof comm.text)};
}

// The function itself, then each call that was inlined there.
void append_frames_at(const symbols::Location& place, const symbols::Symbol& symbol,
                      std::vector<Frame>& frames) {
  Frame frame{.name = symbol.name(),
              .kernel = place.is_kernel(),
              .file = symbol.file(),
              .address = place.offset()};
  if (symbol.miss() == symbols::Miss::kernel_hidden) frame.address.reset();
  if (symbol.source().empty()) frames.push_back(frame);
  for (const symbols::SourceFrame& source : symbol.source()) {
    const bool has_own_name = frame.inlined || symbol.miss() != symbols::Miss::none;
    if (has_own_name && !source.function().empty()) frame.name = source.function();
    frame.source_file = source.file();
    frame.line = source.line();
    frames.push_back(frame);
    frame.inlined = true;
  }
}

}  // namespace

void CallPaths::add(const perfhook_comm& comm, const bpf::CapturedStack* stack,
                    const perfhook_path_totals& totals) {
  if (stack == nullptr) return add({.comm = text_of_comm(comm), .mark = lost_mark}, totals);
  Path path{.comm = text_of_comm(comm), .cut = stack->is_cut()};
  path.places.reserve(stack->frames().size());
  for (const symbols::Location& place : stack->frames()) {
    const auto [known, is_new] =
        positions_.try_emplace(place, static_cast<uint32_t>(places_.size()));
    if (is_new) places_.push_back(place);
    path.places.push_back(known->second);
  }
  add(std::move(path), totals);
}

void CallPaths::add_unsampled(const perfhook_comm& comm, const perfhook_increases& with) {
  if (std::all_of(std::begin(with.of), std::end(with.of), std::logical_not{})) return;
  add({.comm = text_of_comm(comm), .mark = unsampled_mark}, {.with = with});
}

void CallPaths::add(Path path, const perfhook_path_totals& totals) {
  perfhook_path_totals& sum = paths_[std::move(path)];
  sum.samples += totals.samples;
  sum.weight += totals.weight;
  for (size_t i = 0; i < PERFHOOK_MOST_WITH; ++i) sum.with.of[i] += totals.with.of[i];
}

void CallPaths::move_into(Profile& profile, bpf::StackReader& reader) && {
  const std::vector<symbols::Symbol> symbols = reader.symbolize(places_);
  const auto next_frame = [&] { return static_cast<uint32_t>(profile.frames.size()); };
  std::vector<uint32_t> first_frames{next_frame()};
  for (size_t i = 0; i < places_.size(); ++i) {
    append_frames_at(places_[i], symbols[i], profile.frames);
    first_frames.push_back(next_frame());
  }
  const auto is_hidden = [&](uint32_t place) {
    return symbols[place].miss() == symbols::Miss::kernel_hidden;
  };

  std::map<std::string_view, uint32_t> marks;
  for (; !paths_.empty(); paths_.erase(paths_.begin())) {
    const auto& [path, totals] = *paths_.begin();
    Stack& stack = profile.stacks.emplace_back(
        Stack{.comm = path.comm,
              .cut = path.cut,
              .samples = totals.samples,
              .weight = totals.weight,
              .with = {totals.with.of, totals.with.of + profile.with_events.size()}});
    for (const uint32_t place : path.places) {
      for (uint32_t frame = first_frames[place]; frame < first_frames[place + 1]; ++frame) {
        stack.frames.push_back(frame);
      }
      // One placeholder stands for the whole kernel half.
      if (is_hidden(place)) break;
    }
    if (path.mark.empty()) continue;
    const auto [mark, is_new] = marks.try_emplace(path.mark, next_frame());
    if (is_new) profile.frames.push_back({.name = std::string(path.mark)});
    stack.frames.push_back(mark->second);
  }
}

}  // namespace perfhook::profile::detail
