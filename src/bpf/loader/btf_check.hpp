#pragma once

#include <cstddef>
#include <span>

namespace perfhook::bpf::detail {

/// Whether every name and type that a .BTF section refers to exists, and no typedef leads back to
/// itself. libbpf 1.1 follows those references unchecked.
bool is_sound_btf(std::span<const std::byte> section);

}  // namespace perfhook::bpf::detail
