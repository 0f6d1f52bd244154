#pragma once

namespace perfhook {

/// The kernel's own "not supported", which leaks out of bpf(2) and has no name in libc.
constexpr int kernel_enotsupp = 524;

}  // namespace perfhook
