#include <dwarf.h>

#include "fuzz/parser.hpp"
#include "support/made_elf.hpp"
#include "symbols/unwind/unwind_table.hpp"

namespace perfhook::fuzz {
namespace {

// A letter that chooses the section, and then its content.
bool read_unwind_table(std::string_view input) {
  constexpr size_t most_bytes = 64 << 10;
  if (input.empty()) return false;
  test::MadeElf elf;
  elf.add(input[0] == 'd' ? ".debug_frame" : ".eh_frame", std::string(input.substr(1)));
  const std::string file = elf.bytes();
  const symbols::detail::UnwindTable table{{std::vector(file.begin(), file.end()), "made"},
                                           most_bytes};
  require(table.words().size_bytes() <= most_bytes, "a table keeps to its limit");
  require(table.end() <= test::MadeElf::code_size, "rules are for code");
  for (uint32_t at = 0; at <= table.end(); at += 1 + table.end() / 64) {
    require(table.rule_at(at).kind <= PERFHOOK_RULE_UNSUPPORTED, "each position has a rule");
  }
  return table.end() != 0;
}

Seeds unwind_seeds() {
  using test::bytes_of;
  const auto code = [](std::initializer_list<uint8_t> bytes) {
    return std::string(bytes.begin(), bytes.end());
  };
  const auto entry = [](const std::string& body) {
    return bytes_of(static_cast<uint32_t>(body.size())) + body;
  };
  const std::string start = code({DW_CFA_def_cfa, 7, 8, DW_CFA_offset | 16, 1});
  const std::vector programs{
      code({DW_CFA_advance_loc | 1, DW_CFA_def_cfa_offset, 16, DW_CFA_offset | 6, 2,
            DW_CFA_remember_state, DW_CFA_advance_loc1, 3, DW_CFA_def_cfa_register, 6,
            DW_CFA_advance_loc | 9, DW_CFA_restore_state, DW_CFA_restore | 6}),
      code({DW_CFA_def_cfa_expression, 11, DW_OP_breg7, 8, DW_OP_breg16, 0, DW_OP_lit15, DW_OP_and,
            DW_OP_lit11, DW_OP_ge, DW_OP_lit3, DW_OP_shl, DW_OP_plus}),
      code({DW_CFA_def_cfa_expression, 3, DW_OP_breg6, 0x78, DW_OP_deref, DW_CFA_expression, 6, 2,
            DW_OP_breg6, 0, DW_CFA_advance_loc | 4, DW_CFA_undefined, 16})};

  std::string eh = entry(bytes_of(0U, '\1', "zR") +
                         code({1, 0x78, 16, 1, DW_EH_PE_pcrel | DW_EH_PE_sdata4}) + start);
  std::string debug = entry(bytes_of(~0U, '\1', "") + code({1, 0x78, 16}) + start);
  uint32_t address = 0x1000;
  for (const std::string& program : programs) {
    eh += entry(bytes_of(static_cast<uint32_t>(eh.size() + 4), address, 64U, '\0') + program);
    debug += entry(bytes_of(0U, uint64_t{address}, uint64_t{64}) + program);
    address += 0x100;
  }
  return {'e' + eh, 'd' + debug};
}

const Listed unwind_tables{{"unwind_tables", read_unwind_table, unwind_seeds}};

}  // namespace
}  // namespace perfhook::fuzz
