#include "bpf/object/aggregates.hpp"

#include "bpf/kit/aggregate_state.hpp"
#include "bpf/object/access.hpp"
#include "bpf/object/loaded_object.hpp"

namespace perfhook::bpf {
namespace {

std::shared_ptr<RawAggregate::Impl> aggregate_named(const Object& object, std::string_view name) {
  for (const auto& aggregate : detail::ObjectAccess::loaded(object)->aggregates) {
    if (aggregate->info.name == name) return aggregate;
  }
  return nullptr;
}

}  // namespace

std::optional<RawAggregate> detail::find_aggregate(const Object& object, std::string_view map) {
  auto found = aggregate_named(object, map);
  return found ? std::optional<RawAggregate>{std::move(found)} : std::nullopt;
}

std::function<void(int, uint64_t)> detail::counter_restarter(const Object& object,
                                                             std::string_view map) {
  return [counter = aggregate_named(object, map)](int cpu, uint64_t count) {
    if (!counter || static_cast<uint32_t>(cpu) >= counter->states->info.capacity) return;
    counter->state(cpu).last_reading = count;
  };
}

}  // namespace perfhook::bpf
