#include "fuzz/parser.hpp"
#include "symbols/names.hpp"

namespace perfhook::fuzz {
namespace {

bool read_symbol_name(std::string_view input) {
  using namespace symbols::detail;
  require(input.starts_with(without_clone_suffix(input)), "a clone is named after its original");
  const std::string name = demangle(input);
  for (const std::string& form : {name, demangle(input, Parameters::drop)}) {
    require(form == input || form.size() <= 16 << 10, "a demangled name is bounded");
  }
  return name != input;
}

const Listed symbol_names{{"symbol_names", read_symbol_name, [] {
                             return Seeds{
                                 "_ZN3app3sumIiEET_S1_.isra.0",
                                 "_Z1fIJicEEvDpOT_",
                                 "_ZZ4mainENKUlDpT_E_clIJiEEEDaS0_",
                                 "_RNvNtCs1234_7mycrate3foo3bar",
                                 "_RINvC1a1bFG_RL0_hEuE",
                                 "_ZN4core3ptr23drop_in_place$LT$u8$GT$17h0123456789abcdefE"};
                           }}};

}  // namespace
}  // namespace perfhook::fuzz
