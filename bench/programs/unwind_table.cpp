// usage: unwind_table FILE
// Prints the milliseconds in which the file is opened and its unwind table built, and the table's
// KiB.

#include "symbols/unwind/unwind_table.hpp"

#include "held_command.h"
#include "stopwatch.h"

int main(int argc, char** argv) {
  using namespace perfhook::symbols::detail;
  if (argc != 2) return 2;
  const double start = now_ms();
  auto file = open_regular(argv[1]);
  require(file.has_value(), argv[1]);
  const UnwindTable table{ElfImage{std::move(*file), argv[1]}, 16 << 20};
  std::printf("%f %zu\n", now_ms() - start, table.words().size_bytes() >> 10);
}
