#pragma once

#include <perfhook/detail/unwind_step.h>

#include <algorithm>
#include <cstring>
#include <optional>
#include <vector>

namespace perfhook::bpf::detail {

/// What a handler sent of a walk that it could not finish.
struct StackCopy {
  /// In order of address, perhaps with gaps.
  std::vector<perfhook_stack_piece> pieces;
  std::optional<perfhook_stopped_walk> stopped;
  bool has_seen_sweep = false;
};

inline int perfhook_stack_word(const StackCopy* copy, __u64 address, __u64* word) {
  const __u64 within = address % PERFHOOK_PIECE_BYTES;
  const auto piece = std::partition_point(
      copy->pieces.begin(), copy->pieces.end(),
      [&](const perfhook_stack_piece& p) { return p.address < address - within; });
  if (piece == copy->pieces.end() || piece->address != address - within ||
      within + sizeof *word > PERFHOOK_PIECE_BYTES) {
    return 0;
  }
  std::memcpy(word, &piece->bytes[within], sizeof *word);
  return 1;
}

}  // namespace perfhook::bpf::detail
