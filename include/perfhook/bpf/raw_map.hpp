#pragma once

#include <perfhook/bpf/plain.hpp>
#include <perfhook/bpf/type.hpp>
#include <perfhook/bpf/value.hpp>
#include <perfhook/cpu_set.hpp>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace perfhook::bpf {

/// What sort of map it is. More kinds may be added.
enum class MapKind {
  hash,              ///< Plain or LRU, shared or per-CPU.
  array,             ///< Shared or per-CPU.
  globals,           ///< .data or .bss: one entry, a record of variables.
  constants,         ///< .rodata or .kconfig: one entry, a record of constants.
  ring_buffer,       ///< For RingBuffer.
  perf_event_array,  ///< For PerfBuffer, or for grouped counters.
  stack_trace,
  other,
};

struct MapInfo {
  std::string name;
  MapKind kind = MapKind::other;
  std::string kernel_type;  ///< As bpftool prints it: "lru_percpu_hash".
  bool per_cpu = false;
  bool has_entries = false;  ///< Whether its keys and values can be listed.
  uint32_t capacity = 0;     ///< Entries, or a ring's bytes.
  uint32_t key_size = 0;
  uint32_t value_size = 0;  ///< Of one CPU's value.
};

/// Any map of a loaded object, as bytes or decoded. Copies share one descriptor, which keeps the
/// map alive. Every call may be made from any thread.
///
///     for (const Row& row : object.raw_map("hits").rows()) print(row.key, row.value);
class RawMap {
 public:
  using Bytes = std::span<const std::byte>;
  /// `count` keys, and as many entry_size() values, valid during the call.
  using BatchVisitor = std::function<void(size_t count, Bytes keys, Bytes values)>;
  enum class CpuValues {
    summed,  ///< Field by field, as Value adds. Values without BTF have no sum, and stay apart.
    apart,   ///< A record by CPU number, without the offline CPUs that hold only zeroes.
  };
  struct Impl;
  explicit RawMap(std::shared_ptr<const Impl> impl) noexcept;

  [[nodiscard]] const MapInfo& info() const noexcept;
  /// The map's descriptor, which stays owned by this view.
  [[nodiscard]] int fd() const noexcept;
  [[nodiscard]] const Type& key_type() const noexcept;
  [[nodiscard]] const Type& value_type() const noexcept;
  /// The CPUs that have a value: all possible ones, or none if the map is not per-CPU.
  [[nodiscard]] const CpuSet& cpus() const noexcept;
  /// The bytes that one key holds. In a per-CPU map, that is one value for each of cpus() in rising
  /// order, each padded to a multiple of 8.
  [[nodiscard]] size_t entry_size() const noexcept;

  /// Copies a key's entry into `entry`; false if the key is absent. Throws if a size is wrong.
  [[nodiscard]] bool get(Bytes key, std::span<std::byte> entry) const;
  /// Stores a key's entry. Throws if a size is wrong, and limit_reached if the map is full.
  void set(Bytes key, Bytes entry) const;
  /// Erases a key, or zeroes an array's entry; false if it was absent. Throws if its size is wrong.
  bool erase(Bytes key) const;  // NOLINT(*-nodiscard)
  /// Erases every key. A handler's update at that moment may be lost: see Sums for exact intervals.
  void clear() const;

  /// Shows each key once. Keys that come or go meanwhile may be missed.
  void for_each_batch(const BatchVisitor& visit) const;
  /// Every entry, decoded and sorted by key. Keys that decode alike are merged.
  [[nodiscard]] std::vector<Row> rows(CpuValues cpu_values = CpuValues::summed) const;

 private:
  template <Plain K, Plain V>
  friend class Map;
  template <Plain K, Plain V>
  friend class PerCpuMap;
  /// Throws unless the map has entries of this shape. `padded_key` asks for BTF on the key.
  void require_shape(size_t key_size, size_t value_size, bool per_cpu, bool padded_key) const;

  std::shared_ptr<const Impl> impl_;
};

}  // namespace perfhook::bpf
