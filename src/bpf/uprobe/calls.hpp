#pragma once

#include <perfhook/bpf/attachment.hpp>
#include <perfhook/bpf/object.hpp>

#include "bpf/uprobe/call_gate.hpp"

namespace perfhook::bpf::detail {

/// Runs handlers as the calls of a function begin and end. `prepare` is called once, when the
/// function has been found and before anything is attached.
Attachment attach_to_calls(const Object& object, const CallHandlers& handlers,
                           const UserPlace& wanted, const Target& target,
                           std::function<void(CallShape)> prepare);

}  // namespace perfhook::bpf::detail
