// counter_read time           print the nanoseconds of Counter::read() and of read(2) on its fd
// counter_read instructions   print the instructions of a read of the thread's own hardware counter

#include <perfhook/counter.hpp>

#include <algorithm>
#include <array>
#include <string_view>

#include "held_command.h"
#include "stopwatch.h"

namespace {

constexpr int reads = 2000;

template <class Read>
double nanoseconds_of(Read read) {
  const double start = now_ms();
  for (int i = 0; i < reads; ++i) read();
  return (now_ms() - start) * 1e6 / reads;
}

void time_reads() {
  perfhook::Counter counter{perfhook::events::page_faults()};
  counter.enable();
  const int fd = counter.fd();
  double ours = 1e9;
  double bare = 1e9;
  for (int batch = 0; batch < 100; ++batch) {
    ours = std::min(ours, nanoseconds_of([&] { static_cast<void>(counter.read()); }));
    std::array<uint64_t, 8> words{};
    bare = std::min(
        bare, nanoseconds_of([&] { require(::read(fd, words.data(), sizeof words) > 0, "read"); }));
  }
  std::printf("%f %f\n", ours, bare);
}

// The counter counts the kernel too, so a system call would show.
void count_instructions() {
  perfhook::Counter counter{perfhook::events::instructions()};
  counter.enable();
  uint64_t least = UINT64_MAX;
  for (int i = 0; i < reads; ++i) {
    const uint64_t before = counter.read().raw();
    least = std::min(least, counter.read().raw() - before);
  }
  std::printf("%s\n", std::to_string(least).c_str());
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  std::string_view{argv[1]} == "time" ? time_reads() : count_instructions();
}
