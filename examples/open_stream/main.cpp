// Runs a command and prints each file that it or its children open, as they do.
//
//     open_stream COMMAND [ARGUMENT...]

#include <open_stream.skel.h>
#include <perfhook/bpf.hpp>
#include <perfhook/perfhook.hpp>

#include <iostream>

#include "opened.h"

namespace ph = perfhook;
using namespace std::chrono_literals;

static void print(const opened& file) {
  std::cout << ph::printable(file.comm) << '\t' << file.result << '\t' << ph::printable(file.path)
            << '\n';
}

int main(int argc, char** argv) try {
  if (argc < 2) {
    std::cerr << "usage: open_stream COMMAND [ARGUMENT...]\n";
    return 2;
  }
  ph::Command command{{argv + 1, argv + argc}};
  const auto object = ph::bpf::Object::from_skeleton<open_stream_bpf>();
  ph::bpf::RingBuffer<opened> opens{object, "opens"};
  auto openat = ph::bpf::Syscall{"openat"}.target(command.target());
  const auto entries = openat.handler("on_enter").attach(object);
  const auto returns = openat.on_return().handler("on_return").attach(object);

  ph::ExitWatch tree{command.target()};
  command.start();
  while (!tree.ended()) {
    opens.poll(50ms, print);
    std::cout.flush();
  }
  opens.poll(0ms, print);

  const ph::Loss loss = object.loss();
  const uint64_t missed = loss.ring_lost().value_or(0) + loss.map_full().value_or(0);
  if (missed > 0) std::cerr << missed << " opens were missed\n";
  return command.wait();
} catch (const ph::Error& error) {
  std::cerr << error.what() << "\nhint: " << error.hint() << '\n';
  return 1;
}
