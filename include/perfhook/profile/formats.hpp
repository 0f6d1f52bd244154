#pragma once

#include <perfhook/profile/profile.hpp>

#include <cstddef>
#include <string>

// A Profile as the bytes of a file. Shares and widths follow weight, not the number of samples.
// No name can change a stack's depth or a total, and all text comes out as valid UTF-8. Each
// function throws if a stack refers to a frame that does not exist or has the wrong number of
// `with` totals.
namespace perfhook::profile {

struct TopListOptions {
  /// The most functions to show; a last line sums up the rest.
  size_t rows = 30;
};

/// A table of functions by their own share, with their total share and their own part of each
/// `with` event. A function that recurses counts once in a stack.
[[nodiscard]] std::string to_top_list(const Profile& profile, const TopListOptions& options = {});

/// A line "comm;root;...;leaf WEIGHT" for each distinct stack, sorted. A ';' in a name becomes ':'.
[[nodiscard]] std::string to_folded(const Profile& profile);

/// A gzipped pprof file. Its sample types are samples, then each `with` event, then the weight.
[[nodiscard]] std::string to_pprof(const Profile& profile);

struct FlameGraphOptions {
  std::string title = "Flame graph";
  /// Colour frames by the ratio of two events' totals, such as instructions over cycles. Each is
  /// the profile's event or one of its `with_events`; an empty denominator means the former.
  /// Without a numerator, the colours tell kernel from user code.
  std::string ratio_numerator{};
  std::string ratio_denominator{};
};

/// One SVG file, rooted at thread names, with zoom, search and tooltips. It loads nothing else.
[[nodiscard]] std::string to_flame_graph(const Profile& profile,
                                         const FlameGraphOptions& options = {});

}  // namespace perfhook::profile
