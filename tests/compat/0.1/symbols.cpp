#include <perfhook/symbols.hpp>
#include <perfhook/symbols/elf_file.hpp>
#include <perfhook/symbols/kernel_symbols.hpp>
#include <perfhook/symbols/mapping.hpp>
#include <perfhook/symbols/symbolizer.hpp>

#include <unistd.h>

#include "check.hpp"

using namespace ph::symbols;

void options_in_their_order(Symbolizer& symbolizer) {
  use(ElfFileOptions{.pid = 1, .debug_directories = {}});
  use(SymbolizerOptions{.source_lines = true, .debug_directories = {}, .open_files = 1});
  symbolizer.on_mmap(1,
                     {.start = 0,
                      .size = 0,
                      .offset = 0,
                      .path = "",
                      .device = 0,
                      .inode = 0,
                      .inode_generation = 0,
                      .build_id = ""},
                     Timestamp{});
}

void accessors(const Function& f, const UsdtSite& site, const KernelSymbol& kernel,
               const Location& place, const Symbol& symbol, const SourceFrame& frame) {
  use(f.name(), f.symbol(), f.version(), f.size(), f.is_indirect());
  use(site.provider(), site.name(), site.arguments(), site.address(), site.offset(),
      site.semaphore());
  use(kernel.name(), kernel.module(), kernel.address(), kernel.is_function());
  use(place.is_kernel(), place.is_mapped(), place.offset(), std::hash<Location>{}(place));
  use(symbol.file(), symbol.build_id(), symbol.source(), frame.function(), frame.file(),
      frame.line());
  use(KernelSymbols{}.functions("vfs_*"));
  using enum Miss;
  use(none, no_mapping, no_symbol, file_missing, file_damaged, kernel_hidden);
}

int landmark(int number) { return number; }

int main() {
  const ElfFile file = ElfFile::open("./work");
  const Function step = file.resolve("step").at(0);
  const FileOffset offset = step.offset();
  const Address address = step.address();
  CHECK(file.offset_of(address) == offset);

  Symbolizer symbolizer;
  const uint64_t addresses[] = {reinterpret_cast<uint64_t>(&landmark)};
  const Symbol symbol = symbolizer.symbolize(symbolizer.locate(getpid(), addresses)).at(0);
  CHECK(symbol.name() == "landmark(int)" && symbol.miss() == Miss::none);
}
