#pragma once

#include <perfhook/tracepoint_format.hpp>

#include <string>

namespace perfhook::bpf::detail {

/// The record of a system call's entry or return, by its plain name. Throws with near matches.
TracepointFormat syscall_format(const std::string& name, bool on_return);

/// What the kernel calls a system call, which for a few is not the manual's name.
std::string syscall_source_name(const std::string& name);

}  // namespace perfhook::bpf::detail
