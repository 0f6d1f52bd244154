#include "bpf/contents/tail_calls.hpp"

#include <elf.h>
#include <perfhook/bpf/plain.hpp>

#include <algorithm>
#include <cstring>

namespace perfhook::bpf::detail {

std::set<std::string> names_in_static_maps(std::span<const std::byte> relocations,
                                           std::span<const std::byte> symbols,
                                           std::span<const std::byte> names) {
  // The kernel's limit on a name in BTF, without which a program cannot be in an array.
  constexpr size_t longest_name = 512;
  std::set<size_t> starts;
  for (size_t at = 0; at + sizeof(Elf64_Rel) <= relocations.size(); at += sizeof(Elf64_Rel)) {
    const size_t index = ELF64_R_SYM(read_plain<Elf64_Rel>(&relocations[at]).r_info);
    if (index >= symbols.size() / sizeof(Elf64_Sym)) continue;
    const size_t start = read_plain<Elf64_Sym>(&symbols[index * sizeof(Elf64_Sym)]).st_name;
    if (start < names.size()) starts.insert(start);
  }
  std::set<std::string> found;
  for (const size_t start : starts) {
    const auto* name = reinterpret_cast<const char*>(&names[start]);
    found.emplace(name, ::strnlen(name, std::min(names.size() - start, longest_name)));
  }
  return found;
}

}  // namespace perfhook::bpf::detail
