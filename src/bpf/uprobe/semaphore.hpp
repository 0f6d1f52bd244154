#pragma once

#include <perfhook/bpf/object.hpp>

#include <span>

#include "bpf/uprobe/planting.hpp"

namespace perfhook::bpf::detail {

/// Raises the semaphores of these sites that the kernel would miss in a program that starts later.
/// It raises one in the first writable mapping that has its page of the file (find_ref_ctr_vma).
/// Where two segments share that page, as lld lays out a small program, that is the wrong one.
void raise_missed_semaphores(const Object& object, const UserFile& file,
                             std::span<const UserSite> sites, Planting& planting);

}  // namespace perfhook::bpf::detail
