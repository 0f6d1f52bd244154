#include "perf/reading.hpp"

#include <linux/perf_event.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "sys/failure.hpp"

namespace perfhook::detail {
namespace {

// The kernel refuses to open a group whose reading would be longer than 16 KiB.
using ReadingWords = std::array<uint64_t, 2048>;

}  // namespace

bool is_inherited_in_part(int leader) {
  ReadingWords words;
  return ::read(leader, words.data(), sizeof words) < 0 && errno == ECHILD;
}

size_t read_events(int fd, uint64_t format, std::span<Reading> out) {
  ReadingWords words;
  ssize_t size = ::read(fd, words.data(), sizeof words);
  // While a child exits, its copy of the group differs from the parent's (__perf_read_group_add).
  for (int tries = 0; size < 0 && errno == ECHILD && tries < 100'000; ++tries) {
    ::sched_yield();
    size = ::read(fd, words.data(), sizeof words);
  }
  if (size < 0) throw sys::failure(errno, "cannot read a counter");
  if (size == 0) return 0;

  const size_t ids = (format & PERF_FORMAT_ID) != 0 ? 1 : 0;
  const size_t losses = (format & PERF_FORMAT_LOST) != 0 ? 1 : 0;
  if ((format & PERF_FORMAT_GROUP) == 0) {
    out[0] = {words[0], words[1], words[2], losses != 0 ? words[3 + ids] : 0};
    return 1;
  }
  const size_t count = std::min<size_t>(words[0], out.size());
  for (size_t i = 0; i < count; ++i) {
    const size_t entry = 3 + i * (1 + ids + losses);
    out[i] = {words[entry], words[1], words[2], losses != 0 ? words[entry + 1 + ids] : 0};
  }
  return count;
}

}  // namespace perfhook::detail
