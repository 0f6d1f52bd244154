// Runs a command and shows how large the reads of each of its programs were.
//
//     read_sizes COMMAND [ARGUMENT...]

#include <read_sizes.skel.h>
#include <perfhook/bpf.hpp>
#include <perfhook/perfhook.hpp>

#include <array>
#include <iostream>

namespace ph = perfhook;

int main(int argc, char** argv) try {
  if (argc < 2) {
    std::cerr << "usage: read_sizes COMMAND [ARGUMENT...]\n";
    return 2;
  }
  ph::Command command{{argv + 1, argv + argc}};
  const auto object = ph::bpf::Object::from_skeleton<read_sizes_bpf>();
  auto attached = ph::bpf::Kprobe{"vfs_read"}
                      .on_return()
                      .handler("on_read_done")
                      .target(command.target())
                      .attach(object);
  command.start();
  const int status = command.wait();

  for (const auto& [name, sizes] : object.histograms<std::array<char, 16>>("sizes").drain()) {
    std::cout << ph::printable(name.data()) << ": " << sizes.count() << " reads, " << sizes.sum()
              << " bytes\n";
    for (const auto& bucket : sizes.powers_of_two()) {
      std::cout << '\t' << bucket.lowest << ".." << bucket.highest << '\t' << bucket.count << '\n';
    }
  }
  const ph::Loss loss = attached.loss();
  const uint64_t missed = loss.map_full().value_or(0) + loss.handler_skipped().value_or(0);
  if (missed > 0) std::cerr << "at least " << missed << " reads were missed\n";
  return status;
} catch (const ph::Error& error) {
  std::cerr << error.what() << "\nhint: " << error.hint() << '\n';
  return 1;
}
