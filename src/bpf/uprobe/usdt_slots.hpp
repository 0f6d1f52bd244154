#pragma once

#include <perfhook/bpf/raw_map.hpp>

#include <cstdint>
#include <utility>
#include <vector>

#include "bpf/uprobe/usdt_layout.hpp"
#include "sys/owner.hpp"

namespace perfhook::bpf::detail {

/// One attachment's entries in the table of argument layouts that usdt.bpf.h declares. They are
/// freed with this object.
class UsdtSlots {
 public:
  /// Throws if the table's entries are not of the shape that UsdtLayout has.
  explicit UsdtSlots(RawMap table);
  UsdtSlots(const UsdtSlots&) = delete;
  UsdtSlots& operator=(const UsdtSlots&) = delete;
  ~UsdtSlots();

  /// The index of an entry that holds `layout`. Throws if the table is full.
  uint32_t slot_for(const UsdtLayout& layout);

 private:
  sys::Owner owner_;
  RawMap table_;
  std::vector<std::pair<uint32_t, UsdtLayout>> claimed_;
};

}  // namespace perfhook::bpf::detail
