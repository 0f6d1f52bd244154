// usage: snapshot OBJECT ROUND
// Fills the hash of keys.bpf.o, and prints the milliseconds of a snapshot() and of bare batch
// calls. ROUND decides which goes first.

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <perfhook/bpf/object.hpp>

#include <cstdlib>
#include <memory>
#include <numeric>

#include "held_command.h"
#include "stopwatch.h"

namespace {

constexpr uint32_t keys = 1'000'000;

size_t read_by_hand(int map) {
  // NOLINTNEXTLINE(*-avoid-c-arrays): a vector would spend time on zeroes
  const auto words = std::make_unique_for_overwrite<uint64_t[]>(size_t{2} * keys);
  uint32_t bucket = 0;
  uint32_t total = 0;
  for (int result = 0; result == 0 && total < keys;) {
    uint32_t count = keys - total;
    result = bpf_map_lookup_batch(map, total == 0 ? nullptr : &bucket, &bucket, &words[total],
                                  &words[keys + total], &count, nullptr);
    total += count;
  }
  return total;
}

template <class Read>
double time_reading(Read read) {
  const double start = now_ms();
  require(read() == keys, "read");
  return now_ms() - start;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const auto object = perfhook::bpf::Object::load(argv[1]);
  const int map = bpf_object__find_map_fd_by_name(object.native(), "counts");
  std::vector<uint64_t> numbers(keys);
  std::iota(numbers.begin(), numbers.end(), 0);
  uint32_t count = keys;
  require(bpf_map_update_batch(map, numbers.data(), numbers.data(), &count, nullptr) == 0, "fill");

  const auto by_hand = [&] { return read_by_hand(map); };
  const auto by_snapshot = [&] {
    return object.map<uint64_t, uint64_t>("counts").snapshot().size();
  };
  time_reading(by_hand);
  const bool is_ours_first = std::strtol(argv[2], nullptr, 10) % 2 == 0;
  const double first = is_ours_first ? time_reading(by_snapshot) : time_reading(by_hand);
  const double second = is_ours_first ? time_reading(by_hand) : time_reading(by_snapshot);
  std::printf("%f %f\n", is_ours_first ? first : second, is_ours_first ? second : first);
}
