#pragma once

#include <perfhook/bpf/per_cpu.hpp>
#include <perfhook/bpf/plain.hpp>
#include <perfhook/bpf/raw_map.hpp>

#include <optional>
#include <utility>
#include <vector>

namespace perfhook::bpf {
namespace detail {

template <Plain K>
std::array<std::byte, sizeof(K)> key_bytes(const RawMap& map, const K& key) {
  std::array<std::byte, sizeof(K)> bytes;  // NOLINT(*-member-init): filled next
  std::memcpy(bytes.data(), &key, sizeof(K));
  if constexpr (may_have_padding<K>) map.key_type().clear_padding(bytes);
  return bytes;
}

}  // namespace detail

/// A hash, LRU hash or array with keys K and values V. RawMap says more about each call.
///
///     for (const auto& [pid, hits] : object.map<uint32_t, uint64_t>("hits").snapshot()) ...
template <Plain K, Plain V>
class Map {
 public:
  /// Throws if the map is per-CPU, or its sizes are not those of K and V.
  explicit Map(RawMap raw) : raw_(std::move(raw)) {
    raw_.require_shape(sizeof(K), sizeof(V), false, detail::may_have_padding<K>);
  }

  [[nodiscard]] std::optional<V> get(const K& key) const {
    std::array<std::byte, sizeof(V)> value{};
    if (!raw_.get(detail::key_bytes(raw_, key), value)) return std::nullopt;
    return std::bit_cast<V>(value);
  }
  void set(const K& key, const V& value) const {
    raw_.set(detail::key_bytes(raw_, key), detail::bytes_of(value));
  }
  bool erase(const K& key) const {  // NOLINT(*-nodiscard)
    return raw_.erase(detail::key_bytes(raw_, key));
  }
  void clear() const { raw_.clear(); }

  /// Every entry, in no particular order.
  [[nodiscard]] std::vector<std::pair<K, V>> snapshot() const {
    std::vector<std::pair<K, V>> entries;
    raw_.for_each_batch([&](size_t count, RawMap::Bytes keys, RawMap::Bytes values) {
      for (size_t i = 0; i < count; ++i) {
        entries.emplace_back(detail::read_plain<K>(keys.data() + i * sizeof(K)),
                             detail::read_plain<V>(values.data() + i * sizeof(V)));
      }
    });
    return entries;
  }

  [[nodiscard]] const RawMap& raw() const noexcept { return raw_; }

 private:
  RawMap raw_;
};

/// A per-CPU hash or array, in which each key K has a V for each CPU.
///
///     for (const auto& [pid, v] : object.per_cpu_map<uint32_t, uint64_t>("cycles").snapshot())
///       use(pid, v.sum());
template <Plain K, Plain V>
class PerCpuMap {
 public:
  /// Throws if the map is not per-CPU, or its sizes are not those of K and V.
  explicit PerCpuMap(RawMap raw) : raw_(std::move(raw)) {
    raw_.require_shape(sizeof(K), sizeof(V), true, detail::may_have_padding<K>);
  }

  [[nodiscard]] std::optional<PerCpu<V>> get(const K& key) const {
    std::vector<std::byte> entry(raw_.entry_size());
    if (!raw_.get(detail::key_bytes(raw_, key), entry)) return std::nullopt;
    return PerCpu<V>{share(std::move(entry)), 0};
  }
  /// Gives every CPU this value.
  void set(const K& key, const V& value) const {
    set_each(key, [&](int /*cpu*/) { return value; });
  }
  /// Gives each possible CPU the V that `value_for(cpu)` returns.
  template <std::invocable<int> ValueFor>
  void set_each(const K& key, ValueFor value_for) const {
    std::vector<std::byte> entry(raw_.entry_size());
    std::byte* slot = entry.data();
    for (const int cpu : raw_.cpus()) {
      const V value = value_for(cpu);
      std::memcpy(slot, &value, sizeof(V));
      slot += detail::per_cpu_stride(sizeof(V));
    }
    raw_.set(detail::key_bytes(raw_, key), entry);
  }
  bool erase(const K& key) const {  // NOLINT(*-nodiscard)
    return raw_.erase(detail::key_bytes(raw_, key));
  }
  void clear() const { raw_.clear(); }

  /// Every entry, in no particular order.
  [[nodiscard]] std::vector<std::pair<K, PerCpu<V>>> snapshot() const {
    std::vector<std::pair<K, PerCpu<V>>> entries;
    const size_t entry_size = raw_.entry_size();
    raw_.for_each_batch([&](size_t count, RawMap::Bytes keys, RawMap::Bytes values) {
      const auto block = share({values.begin(), values.end()});
      for (size_t i = 0; i < count; ++i) {
        entries.emplace_back(detail::read_plain<K>(keys.data() + i * sizeof(K)),
                             PerCpu<V>{block, i * entry_size});
      }
    });
    return entries;
  }

  [[nodiscard]] const RawMap& raw() const noexcept { return raw_; }

 private:
  [[nodiscard]] auto share(std::vector<std::byte> bytes) const {
    return std::make_shared<const detail::PerCpuBlock>(
        detail::PerCpuBlock{raw_.cpus(), std::move(bytes)});
  }

  RawMap raw_;
};

}  // namespace perfhook::bpf
