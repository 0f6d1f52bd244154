#pragma once

#include <elf.h>

#include <cstdint>
#include <string>
#include <vector>

namespace perfhook::test {

/// The values' bytes, one after another with no padding.
template <class... Plain>
std::string bytes_of(const Plain&... values) {
  std::string bytes;
  (bytes.append(reinterpret_cast<const char*>(&values), sizeof values), ...);
  return bytes;
}

/// A shared library for this machine with the sections that a test gives it, and no others. Its
/// first `code_size` addresses are code, each at the same offset in the file.
class MadeElf {
 public:
  static constexpr uint64_t code_size = 1 << 20;

  /// Gives its index. The header's size, if not 0, overrides that of the content.
  uint32_t add(const std::string& name, std::string content, Elf64_Shdr header = {}) {
    header.sh_name = static_cast<uint32_t>(names_.size());
    names_ += name + '\0';
    if (header.sh_type == SHT_NULL) header.sh_type = SHT_PROGBITS;
    if (header.sh_size == 0) header.sh_size = content.size();
    header.sh_offset = sizeof(Elf64_Ehdr) + sizeof(Elf64_Phdr) + contents_.size();
    content.resize((content.size() + 7) / 8 * 8);
    contents_ += content;
    headers_.push_back(header);
    return static_cast<uint32_t>(headers_.size() - 1);
  }

  [[nodiscard]] std::string bytes(uint64_t flags_of_names = 0) const {
    MadeElf whole = *this;
    const auto names = static_cast<uint16_t>(
        whole.add("", names_ + '\0', {.sh_type = SHT_STRTAB, .sh_flags = flags_of_names}));
    const Elf64_Ehdr header{
        .e_ident = {ELFMAG0, 'E', 'L', 'F', ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
        .e_type = ET_DYN,
#ifdef __aarch64__
        .e_machine = EM_AARCH64,
#else
        .e_machine = EM_X86_64,
#endif
        .e_version = EV_CURRENT,
        .e_phoff = sizeof(Elf64_Ehdr),
        .e_shoff = sizeof(Elf64_Ehdr) + sizeof(Elf64_Phdr) + whole.contents_.size(),
        .e_ehsize = sizeof(Elf64_Ehdr),
        .e_phentsize = sizeof(Elf64_Phdr),
        .e_phnum = 1,
        .e_shentsize = sizeof(Elf64_Shdr),
        .e_shnum = static_cast<uint16_t>(names + 1),
        .e_shstrndx = names};
    const Elf64_Phdr code{.p_type = PT_LOAD, .p_flags = PF_R | PF_X, .p_filesz = code_size};
    std::string file = bytes_of(header, code) + whole.contents_;
    for (const Elf64_Shdr& section : whole.headers_) file += bytes_of(section);
    return file;
  }

 private:
  std::string names_{'\0'};
  std::string contents_;
  std::vector<Elf64_Shdr> headers_{Elf64_Shdr{}};
};

}  // namespace perfhook::test
