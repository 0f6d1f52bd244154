#include "symbols/plt.hpp"

#include <algorithm>
#include <cstring>
#include <unordered_map>

// Linkers lay stubs out in different orders, but each stub jumps through one slot of the global
// offset table, and that slot's relocation names the callee.
namespace perfhook::symbols::detail {
namespace {

constexpr size_t most_stubs = 1 << 18;
constexpr size_t longest_callee = 1024;
constexpr uint64_t usual_stub_size = 16;

struct SlotUse {
  uint64_t slot = 0;
  uint64_t stub = 0;
  uint64_t size = 0;
};

template <class Word>
Word word_at(std::string_view code, size_t at) {
  Word word{};
  std::memcpy(&word, code.data() + at, sizeof word);
  return word;
}

// jmp *slot(%rip)
void find_x86_jumps(const GElf_Shdr& section, std::string_view code, std::vector<SlotUse>& uses) {
  constexpr size_t jump_size = 6;
  const uint64_t size = section.sh_entsize == 8 ? 8 : usual_stub_size;
  for (size_t start = 0; start + size <= code.size() && uses.size() < most_stubs; start += size) {
    const std::string_view stub = code.substr(start, size);
    const size_t jump = stub.find("\xff\x25");
    if (jump == std::string_view::npos || jump + jump_size > size) continue;
    const uint64_t address = section.sh_addr + start;
    uses.push_back({address + jump + jump_size + word_at<int32_t>(stub, jump + 2), address, size});
  }
}

// [bti c;] adrp x16, page; ldr x17, [x16, offset]; ...; br x17
void find_arm64_jumps(const GElf_Shdr& section, std::string_view code, std::vector<SlotUse>& uses) {
  constexpr uint32_t bti_c = 0xd503245f;
  constexpr uint32_t br_x17 = 0xd61f0220;
  constexpr size_t longest_stub = 24;
  for (size_t at = 0; at + 12 <= code.size() && uses.size() < most_stubs; at += 4) {
    const auto adrp = word_at<uint32_t>(code, at);
    const auto load = word_at<uint32_t>(code, at + 4);
    if ((adrp & 0x9f00001f) != 0x90000010 || (load & 0xffc003ff) != 0xf9400211) continue;
    const uint32_t page_bits = ((adrp >> 5 & 0x7ffff) << 2) | (adrp >> 29 & 3);
    const int64_t pages = static_cast<int32_t>(page_bits << 11) >> 11;
    const uint64_t slot = ((section.sh_addr + at) & ~uint64_t{0xfff}) + pages * 4096 +
                          uint64_t{load >> 10 & 0xfff} * 8;
    const size_t start = at >= 4 && word_at<uint32_t>(code, at - 4) == bti_c ? at - 4 : at;
    size_t end = at + 12;
    while (end + 4 <= code.size() && end - start < longest_stub &&
           word_at<uint32_t>(code, end - 4) != br_x17) {
      end += 4;
    }
    uses.push_back({slot, section.sh_addr + start, end - start});
  }
}

std::string dynamic_symbol_name(const ElfImage& image, const Section& relocations, uint64_t index) {
  const Section& table = image.linked(relocations);
  GElf_Sym symbol{};
  if (index == 0 || gelf_getsym(image.data(table), static_cast<int>(index), &symbol) == nullptr) {
    return {};
  }
  const std::string_view names = image.bytes(image.linked(table));
  const std::string_view rest =
      names.substr(std::min<size_t>(symbol.st_name, names.size()), longest_callee);
  return std::string(rest.substr(0, rest.find('\0')));
}

}  // namespace

std::vector<PltStub> plt_stubs(const ElfImage& image) {
  const int machine = image.header().e_machine;
  if (machine != EM_X86_64 && machine != EM_AARCH64) return {};
  std::vector<SlotUse> uses;
  for (const std::string_view name : {".plt", ".plt.sec", ".plt.got", ".iplt"}) {
    if (const Section* section = image.section(name)) {
      (machine == EM_X86_64 ? find_x86_jumps : find_arm64_jumps)(section->header,
                                                                 image.bytes(*section), uses);
    }
  }
  std::unordered_map<uint64_t, SlotUse> by_slot;
  for (const SlotUse& use : uses) by_slot.emplace(use.slot, use);

  std::vector<PltStub> stubs;
  for (const std::string_view name : {".rela.plt", ".rela.dyn"}) {
    const Section* section = image.section(name);
    if (section == nullptr || by_slot.empty()) continue;
    Elf_Data* relocations = image.data(*section);
    GElf_Rela relocation{};
    for (int i = 0; gelf_getrela(relocations, i, &relocation) != nullptr; ++i) {
      const auto use = by_slot.extract(relocation.r_offset);
      if (use.empty()) continue;
      stubs.push_back({use.mapped().stub, use.mapped().size,
                       dynamic_symbol_name(image, *section, GELF_R_SYM(relocation.r_info)),
                       Address{static_cast<uint64_t>(relocation.r_addend)}});
    }
  }
  return stubs;
}

std::map<uint64_t, GotEntry> got_entries(const ElfImage& image) {
  std::map<uint64_t, GotEntry> entries;
  const Section* table = image.section(".got");
  if (table == nullptr || image.header().e_ident[EI_CLASS] != ELFCLASS64) return entries;
  const std::string_view slots = image.bytes(*table).substr(0, most_stubs * sizeof(uint64_t));
  for (size_t at = 0; at + sizeof(uint64_t) <= slots.size(); at += sizeof(uint64_t)) {
    entries[table->header.sh_addr + at].address = word_at<uint64_t>(slots, at);
  }
  for (const std::string_view name : {".rela.plt", ".rela.dyn"}) {
    const Section* section = image.section(name);
    if (section == nullptr) continue;
    Elf_Data* relocations = image.data(*section);
    GElf_Rela relocation{};
    for (int i = 0; gelf_getrela(relocations, i, &relocation) != nullptr; ++i) {
      const auto entry = entries.find(relocation.r_offset);
      if (entry == entries.end()) continue;
      const auto type = GELF_R_TYPE(relocation.r_info);
      const bool is_relative = type == R_X86_64_RELATIVE || type == R_AARCH64_RELATIVE;
      entry->second = {dynamic_symbol_name(image, *section, GELF_R_SYM(relocation.r_info)),
                       is_relative ? static_cast<uint64_t>(relocation.r_addend) : 0};
    }
  }
  return entries;
}

}  // namespace perfhook::symbols::detail
