#pragma once

#include <perfhook/symbols/kernel_symbols.hpp>

#include <memory>
#include <string>
#include <string_view>
#include <vector>

// Which of the kernel's symbols a kprobe's name or pattern stands for.
namespace perfhook::bpf::detail {

using KernelFunctions = std::vector<symbols::KernelSymbol>;

/// The running kernel's symbols. The kernel is slow to print them, so all probes of this process
/// share one reading, until the list of modules changes.
std::shared_ptr<const symbols::KernelSymbols> running_kernel();

bool is_shell_pattern(std::string_view text);

/// The entry points that match, namesakes included: no cold parts, and no code that the kernel
/// generated at run time.
KernelFunctions match_kernel_functions(const symbols::KernelSymbols& kernel,
                                       std::string_view pattern);

/// What the compiler made of a function that it left under no plain name, such as "name.isra.0".
/// A split-off ".part" runs for only some calls, so it is given only where there is nothing else.
KernelFunctions clones_of(const symbols::KernelSymbols& kernel, const std::string& name);

/// Drops those that ftrace does not list, on which the kernel refuses probes. It drops none if
/// that list cannot be read.
void keep_traceable(const symbols::KernelSymbols& kernel, KernelFunctions& functions);

/// Sorted, each once.
std::vector<std::string> names_of(const KernelFunctions& functions);

}  // namespace perfhook::bpf::detail
