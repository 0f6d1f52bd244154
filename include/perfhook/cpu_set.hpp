#pragma once

#include <cstddef>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace perfhook {

/// A set of CPU numbers. It may have holes and need not hold CPU 0, so walk it; never count up to
/// size().
///
///     for (int cpu : CpuSet::online()) ...
class CpuSet {
 public:
  CpuSet() = default;
  /// Throws unless each number is from 0 to 65,535.
  explicit CpuSet(std::vector<int> cpus);
  CpuSet(std::initializer_list<int> cpus) : CpuSet(std::vector<int>(cpus)) {}

  /// Reads the kernel's list form, "0-3,8". An empty text is the empty set.
  [[nodiscard]] static CpuSet parse(std::string_view list);
  /// The CPUs running now.
  [[nodiscard]] static CpuSet online();
  /// The CPUs that could ever run. A per-CPU map has a value for each.
  [[nodiscard]] static CpuSet possible();

  [[nodiscard]] bool contains(int cpu) const noexcept { return index_of(cpu).has_value(); }
  /// The position of `cpu` in rising order.
  [[nodiscard]] std::optional<size_t> index_of(int cpu) const noexcept;
  [[nodiscard]] size_t size() const noexcept { return cpus_.size(); }
  [[nodiscard]] bool empty() const noexcept { return cpus_.empty(); }
  [[nodiscard]] auto begin() const noexcept { return cpus_.begin(); }
  [[nodiscard]] auto end() const noexcept { return cpus_.end(); }
  /// The set as a list such as "0-3,8", which parse() reads.
  [[nodiscard]] std::string to_string() const;

  [[nodiscard]] CpuSet operator|(const CpuSet& other) const;
  [[nodiscard]] CpuSet operator&(const CpuSet& other) const;
  [[nodiscard]] CpuSet operator-(const CpuSet& other) const;
  bool operator==(const CpuSet&) const = default;

 private:
  std::vector<int> cpus_;
};

}  // namespace perfhook
