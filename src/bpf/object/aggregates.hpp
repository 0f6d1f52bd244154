#pragma once

#include <perfhook/bpf/object.hpp>

#include <functional>
#include <optional>

// Finding what the kit has declared in a loaded object.
namespace perfhook::bpf::detail {

/// Empty unless the kit declared the map.
std::optional<RawAggregate> find_aggregate(const Object& object, std::string_view map);

/// What to call with a CPU whose slot of the perf event array `map` has been given a new counter,
/// so that perfhook_increase() goes on from its count. It does nothing if the map is not the kit's.
std::function<void(int cpu, uint64_t count)> counter_restarter(const Object& object,
                                                               std::string_view map);

}  // namespace perfhook::bpf::detail
