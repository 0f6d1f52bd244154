#pragma once

#include "symbols/symbolizer_state.hpp"

namespace perfhook::bpf::detail {

/// Asks the kernel for one name at a time, which spares it listing all of them in /proc/kallsyms.
/// Its program is loaded at the first question. Before Linux 5.13 there are no answers.
symbols::detail::KernelNamer make_kernel_namer();

}  // namespace perfhook::bpf::detail
