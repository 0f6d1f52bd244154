#pragma once

#include <perfhook/bpf/raw_aggregate.hpp>
#include <perfhook/loss.hpp>

#include "bpf/contents/contents.hpp"

namespace perfhook::bpf::detail {

class Scope;

struct LoadedObject {
  /// `owned` is `object`, or empty if that is borrowed.
  LoadedObject(bpf_object* object, OwnedObject owned);

  bpf_object* native;
  OwnedObject owner;
  std::vector<std::shared_ptr<RawAggregate::Impl>> aggregates;
  /// Marks the kinds of loss that can happen in maps which keep no count of it.
  Loss unmeasured;
  /// That of ObjectSpec::prepare_for(), or null.
  std::shared_ptr<const Scope> scope;
};

}  // namespace perfhook::bpf::detail
