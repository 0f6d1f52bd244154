#pragma once

#include <perfhook/bpf/global.hpp>

#include "bpf/map/map_state.hpp"

namespace perfhook::bpf {

struct RawGlobal::Impl {
  std::string name;
  Type type;
  std::shared_ptr<const RawMap::Impl> section;
  size_t offset = 0;
};

}  // namespace perfhook::bpf
