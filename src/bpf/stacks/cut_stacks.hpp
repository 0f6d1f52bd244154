#pragma once

#include <perfhook/bpf/stack_reader.hpp>

#include <array>
#include <optional>
#include <string>

#include "base/text.hpp"

namespace perfhook::bpf::detail {

/// The note for a report in which `cut` of `all` stacks do not reach their root.
inline std::optional<std::string> describe_cut_stacks(uint64_t cut, uint64_t all,
                                                      const StackOptions& options) {
  if (cut == 0) return std::nullopt;
  constexpr std::array lacking{"unwind tables or frame pointers", "frame pointers",
                               "unwind tables"};
  const uint64_t tenths = (cut * 1000 + all / 2) / all;
  return perfhook::detail::concat(
      cut, " of ", all, " stacks (", tenths / 10, '.', tenths % 10,
      "%) do not reach their root and are marked [cut]: they pass through code without usable ",
      lacking.at(static_cast<size_t>(options.unwind)), ", or are deeper than ", options.depth,
      " frames.");
}

}  // namespace perfhook::bpf::detail
