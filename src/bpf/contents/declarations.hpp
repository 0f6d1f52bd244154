#pragma once

#include <bpf/libbpf.h>
#include <perfhook/bpf/raw_aggregate.hpp>

#include <optional>
#include <string_view>
#include <vector>

namespace perfhook::bpf::detail {

constexpr std::string_view stack_ring_name = "perfhook_stacks";

/// The maps that one of the kit's macros declared: NAME, NAME__perfhook_KIND and, for what can be
/// drained, NAME__perfhook_spare.
struct KitDeclaration {
  AggregateInfo info;
  bpf_map* data = nullptr;
  bpf_map* states = nullptr;
  bpf_map* spare_slot = nullptr;
};

/// The version of the kit that an object was compiled against: 1 if it does not say.
uint32_t kit_version_of(const bpf_object* object);
/// Throws if that is newer than this library's. `name` is the object's, for the message.
void require_known_kit(const bpf_object* object, std::string_view name);

std::vector<KitDeclaration> kit_declarations(const bpf_object* object);
std::optional<AggregateKind> kit_kind_of(const bpf_object* object, std::string_view map);
std::string_view name_of(AggregateKind kind);
bool can_be_drained(AggregateKind kind);

/// Whether the kit added this map, program or variable to one that the user named.
bool is_kit_bookkeeping(std::string_view name);

/// Gives each counter a state for every possible CPU. Only before the load.
void fit_kit_to_machine(const bpf_object* object);

}  // namespace perfhook::bpf::detail
