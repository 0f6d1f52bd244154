#pragma once

#include <perfhook/tracepoint_format.hpp>

#include <string>

namespace perfhook::bpf::detail {

/// The record of a system call's entry or return, by its plain name. Throws with near matches.
TracepointFormat syscall_format(const std::string& name, bool on_return);

}  // namespace perfhook::bpf::detail
