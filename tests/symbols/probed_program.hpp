#pragma once

#include <perfhook/symbols/elf_file.hpp>

#include <sys/stat.h>

#include <array>
#include <cstdio>
#include <stdexcept>

#include "base/text.hpp"
#include "support/process.hpp"
#include "support/scratch.hpp"
#include "sys/file.hpp"

namespace perfhook::test {

inline constexpr std::array probed_builds{"probed_pie", "probed_no_pie",   "probed_static",
                                          "probed_lld", "probed_stripped", "probed_mini"};

inline std::string asset_bytes(std::string_view name) {
  return sys::read_file(asset(name)).value();
}

inline std::string copy_asset(const ScratchFolder& folder, std::string_view name,
                              std::string_view as) {
  std::string path = folder.write(as, asset_bytes(name));
  chmod(path.c_str(), 0755);
  return path;
}

/// A build of programs/probed, waiting, and the addresses at which it says its functions are.
struct ProbedProgram : Process {
  explicit ProbedProgram(const std::string& path, const Arguments& launcher = {})
      : Process(launcher + Arguments{path, "where", "wait"}) {
    const std::string line = read_line();
    function = std::stoull(line, nullptr, 16);
    library_function = std::stoull(line.substr(line.find(' ')), nullptr, 16);
  }

  /// From the kernel's own account of the process, without reading any ELF file.
  [[nodiscard]] symbols::FileOffset offset_of(uint64_t address) const {
    const std::string maps = sys::read_file(formatted("/proc/{}/maps", pid())).value();
    for (const std::string_view line : detail::split(maps, '\n')) {
      uint64_t start = 0;
      uint64_t end = 0;
      uint64_t offset = 0;
      // NOLINTNEXTLINE(cert-err34-c)
      if (sscanf(line.data(), "%lx-%lx %*s %lx", &start, &end, &offset) == 3 && address >= start &&
          address < end) {
        return symbols::FileOffset{address - start + offset};
      }
    }
    throw std::logic_error("the address is not mapped");
  }

  uint64_t function = 0;
  uint64_t library_function = 0;
};

}  // namespace perfhook::test
