#include "bpf/uprobe/usdt_layout.hpp"
#include "fuzz/parser.hpp"

namespace perfhook::fuzz {
namespace {

bool is_readable_on(bpf::detail::Machine machine, size_t registers, std::string_view input) {
  using Place = bpf::detail::UsdtArgument::Place;
  std::vector<std::string> unreadable;
  const auto layout = bpf::detail::parse_usdt_layout(input, machine, unreadable);
  require(layout.count >= 0 && layout.count <= std::ssize(layout.arguments), "the count fits");
  for (const auto& argument : layout.arguments) {
    require(argument.place != Place::unreadable || !unreadable.empty(), "a gap is reported");
    require(argument.unused_bits < 64, "an argument has bits");
    require(static_cast<size_t>(argument.register_offset) < registers * sizeof(uint64_t),
            "a register lies within struct pt_regs");
  }
  return unreadable.empty();
}

bool read_usdt_arguments(std::string_view input) {
  const bool on_x86 = is_readable_on(bpf::detail::Machine::x86_64, 21, input);
  return is_readable_on(bpf::detail::Machine::arm64, 32, input) || on_x86;
}

const Listed usdt_arguments{
    {"usdt_arguments", read_usdt_arguments, [] {
       return Seeds{"-4@%edi 8@-16(%rbp) 1@$5 2@(%r12)", "8@x0 -4@[sp, 16] 4@#0x10 1@[x30]"};
     }}};

}  // namespace
}  // namespace perfhook::fuzz
