#include <linux/perf_event.h>
#include <perfhook/sample.hpp>

#include <bit>
#include <utility>

namespace perfhook {
namespace {

perf_branch_entry decode_branch(const Branch& branch) {
  return std::bit_cast<perf_branch_entry>(branch);
}

perf_mem_data_src decode_source(uint64_t bits) { return {.val = bits}; }

std::optional<bool> yes_no_or_unknown(bool yes, bool no) {
  return yes || no ? std::optional{yes} : std::nullopt;
}

constexpr uint64_t remote_memory = PERF_MEM_LVL_REM_RAM1 | PERF_MEM_LVL_REM_RAM2;
constexpr uint64_t remote_cache = PERF_MEM_LVL_REM_CCE1 | PERF_MEM_LVL_REM_CCE2;

}  // namespace

std::optional<bool> Branch::mispredicted() const noexcept {
  const perf_branch_entry entry = decode_branch(*this);
  return yes_no_or_unknown(entry.mispred != 0, entry.predicted != 0);
}

std::optional<uint32_t> Branch::cycles() const noexcept {
  const uint32_t cycles = decode_branch(*this).cycles;
  return cycles != 0 ? std::optional{cycles} : std::nullopt;
}

bool DataSource::is_load() const noexcept {
  return (decode_source(bits_).mem_op & PERF_MEM_OP_LOAD) != 0;
}

bool DataSource::is_store() const noexcept {
  return (decode_source(bits_).mem_op & PERF_MEM_OP_STORE) != 0;
}

// Newer drivers give the level a number, older ones only a bit.
DataSource::Level DataSource::level() const noexcept {
  static constexpr std::pair<uint64_t, Level> by_number[]{
      {PERF_MEM_LVLNUM_L1, Level::l1},      {PERF_MEM_LVLNUM_LFB, Level::fill_buffer},
      {PERF_MEM_LVLNUM_L2, Level::l2},      {PERF_MEM_LVLNUM_L3, Level::l3},
      {PERF_MEM_LVLNUM_L4, Level::l4},      {PERF_MEM_LVLNUM_ANY_CACHE, Level::cache},
      {PERF_MEM_LVLNUM_RAM, Level::memory}, {PERF_MEM_LVLNUM_PMEM, Level::memory},
      {PERF_MEM_LVLNUM_CXL, Level::memory}, {PERF_MEM_LVLNUM_IO, Level::io}};
  static constexpr std::pair<uint64_t, Level> by_bit[]{
      {PERF_MEM_LVL_L1, Level::l1}, {PERF_MEM_LVL_LFB, Level::fill_buffer},
      {PERF_MEM_LVL_L2, Level::l2}, {PERF_MEM_LVL_L3, Level::l3},
      {remote_cache, Level::cache}, {PERF_MEM_LVL_LOC_RAM | remote_memory, Level::memory},
      {PERF_MEM_LVL_IO, Level::io}, {PERF_MEM_LVL_UNC, Level::uncached}};
  const perf_mem_data_src source = decode_source(bits_);
  for (const auto& [number, named] : by_number) {
    if (source.mem_lvl_num == number) return named;
  }
  for (const auto& [mask, named] : by_bit) {
    if ((source.mem_lvl & mask) != 0) return named;
  }
  return Level::unknown;
}

std::optional<bool> DataSource::hit() const noexcept {
  const uint64_t outcome = decode_source(bits_).mem_lvl;
  return yes_no_or_unknown((outcome & PERF_MEM_LVL_HIT) != 0, (outcome & PERF_MEM_LVL_MISS) != 0);
}

bool DataSource::is_remote() const noexcept {
  const perf_mem_data_src source = decode_source(bits_);
  return source.mem_remote != 0 || (source.mem_lvl & (remote_memory | remote_cache)) != 0;
}

bool Sample::in_kernel() const noexcept {
  return (misc_ & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_KERNEL;
}

bool Sample::is_exact() const noexcept { return (misc_ & PERF_RECORD_MISC_EXACT_IP) != 0; }

std::optional<uint64_t> Sample::user_register(unsigned number) const noexcept {
  if (number >= 64 || (register_mask_ >> number & 1U) == 0) return std::nullopt;
  return registers_[std::popcount(register_mask_ & ((1ULL << number) - 1))];
}

}  // namespace perfhook
