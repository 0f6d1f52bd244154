#pragma once

#include <elfutils/libdw.h>

#include <vector>

#include "symbols/unwind/cfi_bytes.hpp"
#include "symbols/unwind/rule_list.hpp"

namespace perfhook::symbols::detail {

/// Runs the instructions of the functions that share one CIE, for the few registers that a walk
/// follows. libdw would run a function's from their start again for each address asked about.
class CfiProgram {
 public:
  CfiProgram(const Dwarf_CIE& cie, bool is_signal_frame);

  /// Adds the rules of the function that `rules` has open, from `start` to `end`.
  void run(CfiBytes instructions, uint64_t start, uint64_t end, RuleList& rules);

 private:
  struct State {
    Rule rule{};
    bool is_root = false;
    bool moves_stack_pointer = false;
    /// Within each 16 bytes of an x86 PLT, where one more word is on the stack. Else 0.
    uint8_t plt_push_end = 0;
  };
  struct Place {
    uint8_t base = PERFHOOK_REG_NONE;
    uint64_t offset = 0;
    bool loads = false;
  };

  /// Gives how far the instruction advances, in the CIE's units.
  uint64_t execute(CfiBytes& code);
  void execute_rare(uint8_t operation, CfiBytes& code);
  [[nodiscard]] int part_of(uint64_t column) const;
  void set(int part, Place place);
  void set_column(uint64_t column, Place place);
  void restore(uint64_t column);
  void set_cfa_offset(uint64_t offset);
  void set_cfa_expression(CfiBytes expression);
  static Place register_plus_offset(CfiBytes& expression);
  void emit(uint64_t from, uint64_t to, RuleList& rules) const;

  uint64_t code_unit_;
  uint64_t data_unit_;
  uint64_t return_column_;
  bool is_lost_ = false;
  State initial_;
  State state_;
  std::vector<State> remembered_;
};

}  // namespace perfhook::symbols::detail
