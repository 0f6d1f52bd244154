#pragma once

#include <functional>
#include <string>
#include <vector>

namespace perfhook::bpf::detail {

/// Gives the notes that apply at the moment of the call, and owns whatever it needs to tell. It
/// must not throw for lack of descriptors.
using Remark = std::function<std::vector<std::string>()>;

}  // namespace perfhook::bpf::detail
