#include <cstring>

#include "symbols/code/instruction.hpp"

// Each mask and value is an instruction class of the Arm architecture's encoding index.
namespace perfhook::symbols::detail {
namespace {

struct Arm64Word {
  uint32_t bits = 0;

  [[nodiscard]] bool is(uint32_t mask, uint32_t value) const { return (bits & mask) == value; }
  [[nodiscard]] uint32_t register_at(unsigned bit) const { return bits >> bit & 31; }
  /// A signed count of instructions, in bytes.
  [[nodiscard]] uint64_t distance(unsigned first_bit, unsigned width) const {
    const auto top = static_cast<int32_t>(bits << (32 - first_bit - width));
    return static_cast<uint64_t>(int64_t{top >> (32 - width)} * 4);
  }

  [[nodiscard]] bool is_b_or_bl() const { return is(0x7c000000, 0x14000000); }
  [[nodiscard]] bool is_b_cond_or_cbz() const {
    return is(0xff000000, 0x54000000) || is(0x7e000000, 0x34000000);
  }
  [[nodiscard]] bool is_tbz() const { return is(0x7e000000, 0x36000000); }
  [[nodiscard]] bool is_literal_load() const { return is(0x3b000000, 0x18000000); }
  [[nodiscard]] bool is_adr() const { return is(0x9f000000, 0x10000000); }
  [[nodiscard]] bool is_exclusive_load() const { return is(0x3fc00000, 0x08400000) && !is_casp(); }
  [[nodiscard]] bool is_exclusive_store() const { return is(0x3fc00000, 0x08000000) && !is_casp(); }
  [[nodiscard]] bool is_casp() const { return is(0xbfa00000, 0x08200000); }
  [[nodiscard]] bool grows_stack() const {
    // sub sp, sp, #n; and a store of one or two registers to [sp, #-n]!
    return is(0xff8003ff, 0xd10003ff) || is(0x3be003e0, 0x29a003e0) || is(0x3bf00fe0, 0x38100fe0);
  }
};

Arm64Word arm64_word(std::string_view bytes, size_t at) {
  Arm64Word word;
  std::memcpy(&word.bits, bytes.data() + at, sizeof word.bits);
  return word;
}

// Whether the register that the `br` at `at` uses was last set to a sum of two registers.
bool jumps_to_sum(std::string_view bytes, size_t at) {
  const uint32_t number = arm64_word(bytes, at).register_at(5);
  for (size_t back = 4; back <= at && back <= 32; back += 4) {
    const Arm64Word earlier = arm64_word(bytes, at - back);
    if (earlier.register_at(0) == number) return earlier.is(0xff000000, 0x8b000000);
  }
  return false;
}

Instruction describe_arm64(std::string_view bytes, size_t at, uint64_t address) {
  const Arm64Word word = arm64_word(bytes, at);
  Instruction one{.address = address, .size = 4, .grows_stack = word.grows_stack()};
  if (word.is_b_or_bl()) {
    one.flow = word.bits >> 31 != 0 ? Flow::call : Flow::jump;
    one.target = address + word.distance(0, 26);
  } else if (word.is_b_cond_or_cbz() || word.is_tbz()) {
    one.flow = Flow::branch;
    one.target = address + word.distance(5, word.is_tbz() ? 14 : 19);
  } else if (word.is_literal_load() || word.is_adr()) {
    one.target = address + word.distance(5, 19);
  } else if (word.is(0xfeff0000, 0xd61f0000)) {
    one.flow = jumps_to_sum(bytes, at) ? Flow::table_jump : Flow::computed_jump;
  } else if (word.is(0xfeff0000, 0xd63f0000)) {
    one.flow = Flow::call;
  } else if (word.is(0xffff0000, 0xd65f0000)) {
    one.flow = Flow::leave;
  } else if (word.is(0xffe0001f, 0xd4200000) || word.is(0xffff0000, 0)) {
    one.flow = Flow::stop;
  }
  return one;
}

}  // namespace

std::vector<Instruction> decode_arm64(std::string_view bytes, uint64_t address) {
  constexpr size_t longest_atomic_sequence = 128;
  std::vector<Instruction> all;
  size_t atomic_end = 0;
  for (size_t at = 0; at + 4 <= bytes.size(); at += 4) {
    all.push_back(describe_arm64(bytes, at, address + at));
    all.back().is_atomic = at < atomic_end;
    const Arm64Word word = arm64_word(bytes, at);
    if (word.is_exclusive_load()) atomic_end = at + longest_atomic_sequence;
    if (word.is_exclusive_store() || all.back().flow == Flow::leave) atomic_end = 0;
  }
  return all;
}

// The rules are those of arm_probe_decode_insn() in the kernel.
Probing arm64_probing(std::string_view bytes) {
  if (bytes.size() < 4) return Probing::impossible;
  const Arm64Word word = arm64_word(bytes, 0);
  if (word.is(0x3f000000, 0x08000000)) return Probing::impossible;  // Exclusive, acquire, release.
  const bool is_plain_br_blr_or_ret = word.is(0xff9ffc1f, 0xd61f0000);
  if (word.is_b_or_bl() || word.is_b_cond_or_cbz() || word.is_tbz() || is_plain_br_blr_or_ret ||
      word.is(0x1f000000, 0x10000000) || word.is(0xbf000000, 0x18000000)) {
    return Probing::emulated;
  }
  const bool is_nop_bti_or_pacisp =
      word.bits == 0xd503201f || word.is(0xffffff3f, 0xd503241f) || word.is(0xffffffbf, 0xd503233f);
  const bool is_branch_or_system = word.is(0x1c000000, 0x14000000);
  const bool is_memory_copy = word.is(0x3b200c00, 0x19000400);
  return (is_branch_or_system && !is_nop_bti_or_pacisp) || word.is_literal_load() || is_memory_copy
             ? Probing::doubtful
             : Probing::stepped;
}

}  // namespace perfhook::symbols::detail
