#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace perfhook::detail {

/// What read(2) says of one event.
struct Reading {
  uint64_t value = 0;
  uint64_t enabled = 0;
  uint64_t running = 0;
  uint64_t lost = 0;  ///< Only with PERF_FORMAT_LOST.

  Reading& operator+=(const Reading& other) noexcept {
    value += other.value;
    enabled += other.enabled;
    running += other.running;
    lost += other.lost;
    return *this;
  }
};

/// Reads an event that was opened with `format`, which holds both times, and with
/// PERF_FORMAT_GROUP its members too. Gives how many of `out` it filled: none for a pinned event
/// that lost its counter, and one for a group that CPU hotplug dissolved.
size_t read_events(int fd, uint64_t format, std::span<Reading> out);

/// Whether some task has inherited only part of the group that `leader` reads, or is just ending.
bool is_inherited_in_part(int leader);

}  // namespace perfhook::detail
