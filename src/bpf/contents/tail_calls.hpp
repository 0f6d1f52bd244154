#pragma once

#include <cstddef>
#include <set>
#include <span>
#include <string>

namespace perfhook::bpf::detail {

/// The names of all that the maps of an object are statically filled with, given its sections
/// .rel.maps, .symtab and .strtab. Those of functions are the handlers in its program arrays.
std::set<std::string> names_in_static_maps(std::span<const std::byte> relocations,
                                           std::span<const std::byte> symbols,
                                           std::span<const std::byte> names);

}  // namespace perfhook::bpf::detail
