#pragma once

#include <perfhook/bpf/stack_reader.hpp>
#include <perfhook/profile/profile.hpp>

#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "built_in/profile/profile.h"

namespace perfhook::profile::detail {

/// Totals by thread name and call path. Paths are places in files, so processes that run the same
/// code share them, and a long run of a steady workload does not grow.
class CallPaths {
 public:
  /// `stack` is null for samples whose stack was lost.
  void add(const perfhook_comm& comm, const bpf::CapturedStack* stack,
           const perfhook_path_totals& totals);
  /// For increases that belong to no sample.
  void add_unsampled(const perfhook_comm& comm, const perfhook_increases& with);

  /// Names the frames, and fills the frames and stacks of a profile that has its `with_events`.
  void move_into(Profile& profile, bpf::StackReader& reader) &&;

 private:
  struct Path {
    std::string comm;
    /// Positions in places_. Without any, `mark` is the one frame.
    std::vector<uint32_t> places;
    std::string_view mark;
    bool cut = false;

    auto operator<=>(const Path&) const = default;
  };

  void add(Path path, const perfhook_path_totals& totals);

  std::vector<symbols::Location> places_;
  std::unordered_map<symbols::Location, uint32_t> positions_;
  std::map<Path, perfhook_path_totals> paths_;
};

}  // namespace perfhook::profile::detail
