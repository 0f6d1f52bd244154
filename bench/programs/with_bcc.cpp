// The same jobs through bcc's C++ interface, which starts sooner than its Python one.
//
//   with_bcc timer COMMAND...   count the command's ticks at 99 Hz
//   with_bcc snapshot           print the milliseconds in which it reads 1,000,000 keys

#include <bcc/BPF.h>
#include <linux/perf_event.h>

#include <cinttypes>
#include <string_view>

#include "held_command.h"
#include "stopwatch.h"

namespace {

void check(const ebpf::StatusTuple& status) { require(status.ok(), status.msg().c_str()); }

void count_ticks(char** words) {
  const held_command command = hold_command(words);
  ebpf::BPF bpf;
  check(bpf.init(R"(
    BPF_ARRAY(counts, u64, 1);
    int on_tick(void* context) { counts.atomic_increment(0); return 0; })"));
  check(bpf.attach_perf_event(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK, "on_tick", 0, 99,
                              command.pid));
  run_command(command);
  std::printf("%" PRIu64 "\n", bpf.get_array_table<uint64_t>("counts")[0]);
}

void time_snapshot() {
  constexpr uint64_t keys = 1'000'000;
  ebpf::BPF bpf;
  check(bpf.init("BPF_HASH(counts, u64, u64, " + std::to_string(keys) + ");"));
  auto counts = bpf.get_hash_table<uint64_t, uint64_t>("counts");
  for (uint64_t key = 0; key < keys; ++key) check(counts.update_value(key, key));
  const double start = now_ms();
  require(counts.get_table_offline().size() == keys, "read");
  std::printf("%f\n", now_ms() - start);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 2) return 2;
  std::string_view{argv[1]} == "timer" ? count_ticks(argv + 2) : time_snapshot();
}
