#include "bpf/kit/aggregate_state.hpp"

#include <perfhook/bpf/per_cpu.hpp>
#include <perfhook/error.hpp>

#include <algorithm>

#include "base/text.hpp"

namespace perfhook::bpf {
namespace {

using detail::Layout;
using perfhook::detail::quote;

Error foreign_declaration(const AggregateInfo& info) {
  return {ErrorKind::invalid_argument,
          formatted("the maps of {} are not as the kit declares them", quote(info.name)),
          "compile the object against the kit of this perfhook, with -g"};
}

// Handlers add to a value eight bytes at a time, which would garble anything else.
bool is_made_of_words(const Layout& layout) {
  if (layout.form == Layout::Form::array) return is_made_of_words(*layout.element);
  if (layout.form != Layout::Form::record) {
    return layout.form == Layout::Form::integer && layout.size == sizeof(uint64_t);
  }
  return std::all_of(layout.members.begin(), layout.members.end(),
                     [](const Layout::Member& member) {
                       return member.bit_size == 0 && is_made_of_words(*member.layout);
                     });
}

}  // namespace

RawAggregate::Impl::Impl(const detail::KitDeclaration& declared, const btf* types)
    : info(declared.info), states(detail::view_map(declared.states, types)) {
  const Layout::Member* blank = states->value_layout->member("blank");
  if (blank == nullptr || blank->bit_offset / 8 < sizeof(perfhook_state)) {
    throw foreign_declaration(info);
  }
  if (!states->memory) {
    throw Error(ErrorKind::failed, "cannot map the state of " + quote(info.name),
                "this process may be short of memory, or at its limit on address space");
  }
  value_type = Type{blank->layout};
  if (info.kind == AggregateKind::ring || info.kind == AggregateKind::counter) return;

  auto hash = detail::view_map(declared.data, types);
  key_layout = hash->key_layout;
  if (info.kind == AggregateKind::histograms) {
    const Layout::Member* key = hash->key_layout->member("key");
    if (key == nullptr || key->bit_offset / 8 != sizeof(perfhook_part) ||
        value_type.size() != sizeof(perfhook_octave)) {
      throw foreign_declaration(info);
    }
    key_layout = key->layout;
    value_type = Type{detail::unsigned_layout(sizeof(uint64_t))};
  }
  key_type = Type{key_layout};
  if (!detail::can_be_drained(info.kind)) return;

  if (declared.spare_slot == nullptr || bpf_map__type(declared.data) != BPF_MAP_TYPE_HASH ||
      hash->info.value_size != blank->layout->size) {
    throw foreign_declaration(info);
  }
  if (!is_made_of_words(*blank->layout)) {
    throw Error(
        ErrorKind::invalid_argument,
        formatted("the sums {} have values of type {}", quote(info.name), quote(value_type.name())),
        "make every field a 64-bit integer");
  }
  hashes.emplace(std::move(hash), sys::Fd::duplicate(bpf_map__fd(declared.spare_slot)), state(0));
}

perfhook_state& RawAggregate::Impl::state(size_t index) const {
  const size_t offset = index * detail::per_cpu_stride(states->info.value_size);
  return *reinterpret_cast<perfhook_state*>(states->memory.bytes().data() + offset);
}

}  // namespace perfhook::bpf
