// Prints each CPU's user-mode cycles per instruction while a command runs. The three events are one
// group on every CPU, so both counters always cover the same stretch of time.
//
//     cycles_per_instruction COMMAND [ARGUMENT...]

#include <cycles_per_instruction.skel.h>
#include <perfhook/bpf.hpp>
#include <perfhook/perfhook.hpp>

#include <iostream>

namespace ph = perfhook;

struct Work {
  uint64_t cycles;
  uint64_t instructions;
};

int main(int argc, char** argv) try {
  ph::Command command{{argv + 1, argv + argc}};
  const auto object = ph::bpf::Object::from_skeleton<cycles_per_instruction_bpf>();
  auto attached = ph::bpf::PerfEvent{}
                      .event(ph::events::cycles().user_only())
                      .sample_period(1'000'000)
                      .member(ph::events::cycles().user_only(), "cycles")
                      .member(ph::events::instructions().user_only(), "instructions")
                      .attach(object);
  const int status = command.wait();
  attached.disable();

  for (const auto& [cpu, work] : object.sums<uint32_t, Work>("work").drain()) {
    const double cpi = static_cast<double>(work.cycles) / static_cast<double>(work.instructions);
    std::cout << work.instructions << '\t' << cpi << "\tcpu" << cpu << '\n';
  }
  return status;
} catch (const ph::Error& error) {
  std::cerr << error.what() << "\nhint: " << error.hint() << '\n';
  return 1;
}
