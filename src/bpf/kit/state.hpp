#pragma once

#include <array>
#include <atomic>
#include <cstdint>

// The reader's side of what bpf/include/perfhook declares. Objects that were compiled against those
// headers stay around, so these layouts must not change.
namespace perfhook::bpf::detail {

struct KitState {
  std::atomic<uint64_t> lost;
  std::atomic<uint64_t> use_spare;
  std::atomic<uint64_t> has_reader;
  std::atomic<uint64_t> last_reading;
  std::atomic<uint64_t> readings_under_way;
  std::array<uint64_t, 2> reserved;
};

/// What comes before the user's key in the hash of PERFHOOK_HISTOGRAMS.
struct HistogramPart {
  static constexpr uint64_t peaks_octave = 62;

  uint64_t octave;
  uint64_t claimed;
};

struct HistogramOctave {
  std::array<uint64_t, 16> counts;
  uint64_t sum;
  uint64_t highest_seen;
};

constexpr uint64_t histogram_entries_per_key = 16;
constexpr uint64_t histogram_extra_entries = 64;

}  // namespace perfhook::bpf::detail
