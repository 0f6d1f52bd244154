#pragma once

#include <perfhook/bpf/object.hpp>

#include <functional>
#include <mutex>

#include "bpf/kit/declarations.hpp"
#include "bpf/kit/swapped_hashes.hpp"

namespace perfhook::bpf {

struct RawAggregate::Impl {
  /// Throws if the maps are not what the kit declares. Needs nothing of libbpf's afterwards.
  Impl(const detail::KitDeclaration& declared, const btf* types);

  /// A counter has one for each CPU; all else has one.
  [[nodiscard]] perfhook_state& state(size_t index) const;
  /// Throws unless it is of this kind, with these sizes.
  void require_shape(AggregateKind kind, size_t key_size, size_t value_size) const;

  AggregateInfo info;
  std::shared_ptr<const RawMap::Impl> states;
  detail::LayoutPtr key_layout = detail::opaque_layout(0);
  Type key_type = Type::opaque(0);
  Type value_type = Type::opaque(0);
  /// Guards `hashes`, which only sums and histograms have.
  std::mutex mutex;
  std::optional<detail::SwappedHashes> hashes;
};

namespace detail {

/// Empty unless the kit declared the map.
std::optional<RawAggregate> find_aggregate(const Object& object, std::string_view map);

/// What to call with a CPU whose slot of the perf event array `map` has been given a new counter,
/// so that perfhook_increase() goes on from its count. It does nothing if the map is not the kit's.
std::function<void(int cpu, uint64_t count)> counter_restarter(const Object& object,
                                                               std::string_view map);

}  // namespace detail
}  // namespace perfhook::bpf
