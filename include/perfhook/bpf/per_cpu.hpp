#pragma once

#include <perfhook/bpf/plain.hpp>
#include <perfhook/cpu_set.hpp>
#include <perfhook/error.hpp>

#include <concepts>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

namespace perfhook::bpf {
namespace detail {

constexpr size_t per_cpu_stride(size_t value_size) noexcept { return (value_size + 7) / 8 * 8; }

// Many entries share one block, so that a snapshot allocates nothing per key.
struct PerCpuBlock {
  CpuSet cpus;
  std::vector<std::byte> bytes;
};

}  // namespace detail

/// A copy of one key's values in a per-CPU map.
///
///     for (int cpu : values.cpus()) use(cpu, values[cpu]);
template <Plain V>
class PerCpu {
 public:
  /// Integers are summed in 64 bits, and anything else with its own +=.
  using Sum = std::conditional_t<std::signed_integral<V>, int64_t,
                                 std::conditional_t<std::unsigned_integral<V>, uint64_t, V>>;

  /// Every possible CPU, online or not.
  [[nodiscard]] const CpuSet& cpus() const noexcept { return block_->cpus; }

  /// The value of one CPU, by its number. Throws if that is not one of cpus().
  [[nodiscard]] V operator[](int cpu) const {
    if (const auto index = cpus().index_of(cpu)) return slot(*index);
    throw Error(ErrorKind::not_found, "this machine has no CPU " + std::to_string(cpu),
                "its possible CPUs are " + cpus().to_string());
  }

  [[nodiscard]] Sum sum() const {
    Sum total{};
    for (size_t index = 0; index < cpus().size(); ++index) total += slot(index);
    return total;
  }

 private:
  template <Plain Key, Plain Each>
  friend class PerCpuMap;
  PerCpu(std::shared_ptr<const detail::PerCpuBlock> block, size_t offset) noexcept
      : block_(std::move(block)), offset_(offset) {}

  [[nodiscard]] V slot(size_t index) const noexcept {
    return detail::read_plain<V>(block_->bytes.data() + offset_ +
                                 index * detail::per_cpu_stride(sizeof(V)));
  }

  std::shared_ptr<const detail::PerCpuBlock> block_;
  size_t offset_;
};

}  // namespace perfhook::bpf
