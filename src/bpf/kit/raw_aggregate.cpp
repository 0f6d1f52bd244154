#include <set>

#include "base/text.hpp"
#include "bpf/contents/declarations.hpp"
#include "bpf/kit/aggregate_state.hpp"
#include "bpf/kit/tally_builder.hpp"

namespace perfhook::bpf {
namespace {

using perfhook::detail::quote;

Error of_another_kind(const AggregateInfo& info, std::string_view wanted) {
  constexpr std::array readers{"sums<K, V>()", "histograms<K>()",
                               "perfhook_increase() in a handler", "RingBuffer<T>", "map<K, V>()"};
  return {ErrorKind::invalid_argument,
          formatted("{} is declared as {}, not as {}", quote(info.name), detail::name_of(info.kind),
                    wanted),
          formatted("read it with {}", readers.at(static_cast<size_t>(info.kind)))};
}

detail::SwappedHashes& hashes_of(RawAggregate::Impl& aggregate) {
  if (!aggregate.hashes) throw of_another_kind(aggregate.info, "sums or histograms");
  return *aggregate.hashes;
}

Loss::Kind kind_of_loss(const AggregateInfo& info) {
  if (info.name == detail::stack_ring_name) return Loss::Kind::stack_lost;
  if (info.kind == AggregateKind::ring) return Loss::Kind::ring_lost;
  return info.kind == AggregateKind::counter ? Loss::Kind::handler_skipped : Loss::Kind::map_full;
}

}  // namespace

RawAggregate::RawAggregate(std::shared_ptr<Impl> impl) noexcept : impl_(std::move(impl)) {}

const AggregateInfo& RawAggregate::info() const noexcept { return impl_->info; }

const Type& RawAggregate::key_type() const noexcept { return impl_->key_type; }

const Type& RawAggregate::value_type() const noexcept { return impl_->value_type; }

Tally RawAggregate::drain() const { return std::move(drain_together({this, 1}).front()); }

std::vector<Tally> RawAggregate::drain_together(std::span<const RawAggregate> aggregates) {
  // Every caller locks in the order of addresses.
  std::set<Impl*> distinct;
  for (const RawAggregate& aggregate : aggregates) distinct.insert(aggregate.impl_.get());
  std::vector<std::unique_lock<std::mutex>> locks;
  for (Impl* aggregate : distinct) {
    locks.emplace_back(aggregate->mutex);
    hashes_of(*aggregate).prepare();
  }

  bool has_waited = true;
  for (Impl* aggregate : distinct) has_waited = hashes_of(*aggregate).swap();
  if (!has_waited) hashes_of(**distinct.begin()).wait_for_handlers();

  for (Impl* aggregate : distinct) hashes_of(*aggregate).take_idle();

  std::vector<Tally> tallies;
  std::set<Impl*> given;
  for (const RawAggregate& aggregate : aggregates) {
    Impl& state = *aggregate.impl_;
    detail::TallyBuilder builder{state.info.kind, state.key_layout, state.value_type};
    if (given.insert(&state).second) hashes_of(state).visit_taken(builder.visitor());
    tallies.push_back(std::move(builder).finish());
  }
  for (Impl* aggregate : distinct) hashes_of(*aggregate).forget_taken();
  return tallies;
}

Tally RawAggregate::peek() const {
  const std::lock_guard lock{impl_->mutex};
  detail::TallyBuilder builder{info().kind, impl_->key_layout, value_type()};
  hashes_of(*impl_).peek(builder.visitor());
  return std::move(builder).finish();
}

Loss RawAggregate::loss() const {
  return Loss{}.add(kind_of_loss(info()), impl_->state(0).lost.load());
}

void RawAggregate::require_shape(AggregateKind kind, size_t key_size, size_t value_size) const {
  impl_->require_shape(kind, key_size, value_size);
}

void RawAggregate::Impl::require_shape(AggregateKind kind, size_t key_size,
                                       size_t value_size) const {
  if (kind != info.kind) throw of_another_kind(info, detail::name_of(kind));
  const auto require = [&](std::string_view part, const Type& type, size_t size) {
    if (size == type.size()) return;
    throw Error(
        ErrorKind::invalid_argument,
        formatted("{} has {} of {} bytes, not {}", quote(info.name), part, type.size(), size),
        "the handler declares them as " + quote(type.name()));
  };
  require("keys", key_type, key_size);
  require("values", value_type, value_size);
}

}  // namespace perfhook::bpf
