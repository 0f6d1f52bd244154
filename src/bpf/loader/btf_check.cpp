#include "bpf/loader/btf_check.hpp"

#include <bpf/btf.h>

#include <algorithm>
#include <memory>

#include "bpf/loader/libbpf_log.hpp"

namespace perfhook::bpf::detail {
namespace {

bool has_btf_name(const btf* types, uint32_t offset) {
  return btf__name_by_offset(types, offset) != nullptr;
}

bool leads_to_a_type(const btf* types, uint32_t id) {
  constexpr int longest_chain = 256;
  for (int step = 0; step < longest_chain; ++step) {
    const btf_type* type = btf__type_by_id(types, id);
    if (type == nullptr) return false;
    if (!btf_is_mod(type) && !btf_is_typedef(type) && !btf_is_ptr(type)) return true;
    id = type->type;
  }
  return false;
}

bool has_sound_references(const btf* types, const btf_type* type) {
  const auto all_items = [&](const auto* items, auto is_sound) {
    return std::all_of(items, items + btf_vlen(type), is_sound);
  };
  const auto is_named = [&](const auto& item) { return has_btf_name(types, item.name_off); };
  const auto is_typed = [&](const auto& item) { return leads_to_a_type(types, item.type); };
  if (!is_named(*type)) return false;
  switch (btf_kind(type)) {
    case BTF_KIND_INT:
    case BTF_KIND_FLOAT:
    case BTF_KIND_FWD:
      return true;
    case BTF_KIND_ARRAY:
      return is_typed(*btf_array(type)) && leads_to_a_type(types, btf_array(type)->index_type);
    case BTF_KIND_STRUCT:
    case BTF_KIND_UNION:
      return all_items(btf_members(type), is_named) && all_items(btf_members(type), is_typed);
    case BTF_KIND_ENUM:
      return all_items(btf_enum(type), is_named);
    case BTF_KIND_ENUM64:
      return all_items(btf_enum64(type), is_named);
    case BTF_KIND_FUNC_PROTO:
      return is_typed(*type) && all_items(btf_params(type), is_named) &&
             all_items(btf_params(type), is_typed);
    case BTF_KIND_DATASEC:
      return all_items(btf_var_secinfos(type), is_typed);
    default:
      return is_typed(*type);
  }
}

}  // namespace

bool is_sound_btf(std::span<const std::byte> section) {
  const LibbpfLog log;
  const std::unique_ptr<btf, void (*)(btf*)> types{
      btf__new(section.data(), static_cast<uint32_t>(section.size())), btf__free};
  // What libbpf cannot parse at all, it refuses or does without.
  for (uint32_t id = 1; types && id < btf__type_cnt(types.get()); ++id) {
    if (!has_sound_references(types.get(), btf__type_by_id(types.get(), id))) return false;
  }
  return true;
}

}  // namespace perfhook::bpf::detail
