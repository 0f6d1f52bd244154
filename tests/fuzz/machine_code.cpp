#include <dwarf.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "fuzz/parser.hpp"
#include "support/made_elf.hpp"
#include "symbols/code/exits.hpp"

namespace perfhook::fuzz {
namespace {

using symbols::detail::Body;
using symbols::detail::Code;
using symbols::detail::Exits;
using symbols::detail::Flow;
using symbols::detail::Instruction;
using symbols::detail::InstructionSet;
using symbols::detail::Probing;

// A MadeElf has its first section there.
constexpr uint64_t made_code_start = sizeof(Elf64_Ehdr) + sizeof(Elf64_Phdr);
constexpr std::array<std::string_view, 3> made_functions{"first", "first.cold", "second"};

/// A library whose code is cut into the three functions. Each `sizes` byte is that of one.
std::vector<char> library_with(uint16_t machine, std::string_view sizes, std::string_view code) {
  using test::bytes_of;
  const auto entry = [](const std::string& body) {
    return bytes_of(static_cast<uint32_t>(body.size())) + body;
  };
  // The unwind information says that no function has a frame.
  std::string frames = entry(bytes_of(0U, '\1', "", '\1', '\x78', '\x10') +
                             std::string{DW_CFA_def_cfa, 7, 8, char(DW_CFA_offset | 16), 1});
  std::string names{'\0'};
  std::string table = bytes_of(Elf64_Sym{});
  uint64_t address = made_code_start;
  for (size_t i = 0; i < made_functions.size(); ++i) {
    const uint64_t size = static_cast<uint8_t>(sizes[i]);
    table += bytes_of(Elf64_Sym{.st_name = static_cast<uint32_t>(names.size()),
                                .st_info = ELF64_ST_INFO(STB_GLOBAL, STT_FUNC),
                                .st_shndx = 1,
                                .st_value = address,
                                .st_size = size});
    (names += made_functions.at(i)) += '\0';
    frames += entry(bytes_of(static_cast<uint32_t>(frames.size() + 4), address, size));
    address += size;
  }
  test::MadeElf elf;
  elf.add(".text", std::string{code}, {.sh_flags = SHF_EXECINSTR, .sh_addr = made_code_start});
  elf.add(".eh_frame", frames);
  const uint32_t strings = elf.add(".strtab", names, {.sh_type = SHT_STRTAB});
  elf.add(".symtab", table,
          {.sh_type = SHT_SYMTAB, .sh_link = strings, .sh_entsize = sizeof(Elf64_Sym)});
  std::string file = elf.bytes();
  std::memcpy(&file[offsetof(Elf64_Ehdr, e_machine)], &machine, sizeof machine);
  return {file.begin(), file.end()};
}

void check_body(const Code& code, const Body& body) {
  uint64_t next = body.range.start;
  for (const Instruction& one : body.instructions) {
    require(one.address == next && one.size >= 1 && one.size <= 15,
            "each instruction follows the one before");
    require(body.holding(one.address) == &one && body.holding(one.end() - 1) == &one,
            "an instruction holds its own bytes");
    // Judging an instruction must not read past it, since the file may end there.
    const std::string bytes = code.bytes_at(one.address, one.size);
    const Probing probing =
        code.instruction_set() == InstructionSet::arm64
            ? symbols::detail::arm64_probing(bytes)
            : symbols::detail::x86_probing(bytes, code.instruction_set() == InstructionSet::x86_64);
    require(probing == code.probing_at(one.address), "what follows an instruction does not matter");
    require(!symbols::detail::kind_of_instruction(bytes).empty(), "an instruction has a kind");
    next = one.end();
  }
  require(next <= body.range.end, "no instruction reaches past its function");
  require(!body.is_sound || next == body.range.end, "a sound body is decoded to its end");
}

// A probe anywhere else would corrupt the program.
const Instruction& instruction_starting_at(Code& code, uint64_t address) {
  const Body* body = code.body_at(address);
  const Instruction* one = body != nullptr && body->is_sound ? body->holding(address) : nullptr;
  require(one != nullptr && one->address == address, "a probe is at the start of an instruction");
  return *one;
}

void check_exits(Code& code, const Exits& exits) {
  for (const uint64_t address : exits.returns) {
    require(instruction_starting_at(code, address).flow == Flow::leave, "a return is one");
  }
  for (const auto* jumps : {&exits.loops, &exits.tail_calls}) {
    for (const Exits::Jump& jump : *jumps) {
      const Instruction& one = instruction_starting_at(code, jump.from);
      require(one.flow == Flow::jump || one.flow == Flow::branch || one.flow == Flow::computed_jump,
              "a jump is one");
      require(jump.otherwise == (one.flow == Flow::branch ? one.end() : 0),
              "only a branch can go on to the next instruction");
      if (jump.to != 0) instruction_starting_at(code, jump.to);
    }
  }
}

// A letter that chooses the instruction set, the sizes of the three functions, and their code.
bool read_machine_code(std::string_view input) {
  constexpr size_t head = 1 + made_functions.size();
  if (input.size() < head) return false;
  const uint16_t machine = input[0] == 'a' ? EM_AARCH64 : input[0] == 'i' ? EM_386 : EM_X86_64;
  const symbols::detail::ElfImage image{library_with(machine, input.substr(1), input.substr(head)),
                                        "made"};
  std::vector<std::string> notes;
  const symbols::detail::SymbolTable table{image, nullptr, notes};
  Code code{image, table};

  return surely("any code can be searched", [&] {
    bool is_understood = true;
    for (const auto& function : table.entries()) {
      if (const Body* body = code.body_up_to(function.address)) check_body(code, *body);
      symbols::detail::loops_to_start(code, function.address);
      const Exits exits = find_exits(code, function.address);
      if (exits.obstacle.empty()) check_exits(code, exits);
      is_understood = is_understood && exits.obstacle.empty();
    }
    return is_understood;
  });
}

// In each, `first` loops, may go to its cold part, and ends by jumping to `second`.
Seeds machine_code_seeds() {
  using namespace std::string_literals;
  using test::bytes_of;
  const auto seed = [](char set, const std::array<std::string, 3>& code) {
    std::string head{set};
    for (const std::string& function : code) head += static_cast<char>(function.size());
    return head + code[0] + code[1] + code[2];
  };
  // subs, b.ne first; cbz x1, cold; b second | bl second; ret | ldaxr; stlxr; add; br; ret
  Seeds seeds{
      seed('a', {bytes_of(0xf1000400U, 0x54ffffe1U, 0xb4000041U, 0x14000003U),
                 bytes_of(0x94000002U, 0xd65f03c0U),
                 bytes_of(0xc85ffc01U, 0xc802fc01U, 0x8b020021U, 0xd61f0020U, 0xd65f03c0U)})};
  if (!symbols::detail::has_x86_decoder()) return seeds;
  // dec, jne first; js cold; jmp second | call second; ret
  const std::string first = "\xff\xcf\x75\xfc\x78\x02\xeb\x06";
  const std::string cold = "\xe8\x01\x00\x00\x00\xc3"s;
  // push; a jump over a lock prefix; vzeroupper; add, and a jump to the sum; pop; ret
  const std::string second = "\x53\x74\x01\xf0\xff\x07\xc5\xf8\x77\x01\xd0\xff\xe0\x5b\xc3";
  seeds.push_back(seed('x', {first, cold, second}));
  seeds.push_back(seed('i', {first, cold, second}));
  // A jump through a pointer.
  seeds.push_back(seed('x', {first, cold, "\x48\x8b\x07\xff\x60\x08"}));
  return seeds;
}

const Listed machine_code{{"machine_code", read_machine_code, machine_code_seeds}};

}  // namespace
}  // namespace perfhook::fuzz
