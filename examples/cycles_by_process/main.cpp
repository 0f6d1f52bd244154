// Runs a command and prints the cycles that each of its processes used.
//
//     cycles_by_process EVENT COMMAND [ARGUMENT...]
//
// EVENT is `cycles`, or `cpu-clock` on a machine without a PMU.

#include <cycles_by_process.skel.h>
#include <perfhook/bpf.hpp>
#include <perfhook/perfhook.hpp>

#include <array>
#include <iostream>

namespace ph = perfhook;

struct Process {
  uint32_t pid;
  std::array<char, 16> comm;
};

int main(int argc, char** argv) try {
  if (argc < 3) {
    std::cerr << "usage: cycles_by_process EVENT COMMAND [ARGUMENT...]\n";
    return 2;
  }
  ph::Command command{{argv + 2, argv + argc}};
  const auto object = ph::bpf::Object::from_skeleton<cycles_by_process_bpf>();
  const auto attached = ph::bpf::PerfEvent{}
                            .handler("on_cycles")
                            .event(ph::Event::parse(argv[1]))
                            .sample_period(1'000'000)
                            .target(command.target())
                            .attach(object);
  const int status = command.wait();

  for (const auto& [process, total] : object.per_cpu_map<Process, uint64_t>("cycles").snapshot()) {
    std::cout << process.pid << '\t' << total.sum() << '\t' << ph::printable(process.comm.data())
              << '\n';
  }
  return status;
} catch (const ph::Error& error) {
  std::cerr << error.what() << "\nhint: " << error.hint() << '\n';
  return 1;
}
