#include "bpf/uprobe/usdt_slots.hpp"

#include <bpf/bpf.h>
#include <perfhook/error.hpp>

#include <mutex>

#include "base/text.hpp"

namespace perfhook::bpf::detail {
namespace {

constexpr UsdtLayout free_usdt_slot{.in_use = {}};

}  // namespace

UsdtSlots::UsdtSlots(RawMap table) : table_(std::move(table)) {
  if (table_.info().value_size != sizeof(UsdtLayout)) {
    throw Error(
        ErrorKind::not_supported,
        "the handler was built with a usdt.bpf.h whose argument layouts perfhook cannot write",
        "build it with the header of libbpf 1.1");
  }
}

UsdtSlots::~UsdtSlots() {
  if (!owner_.may_switch()) return;
  for (const auto& claim : claimed_) {
    bpf_map_update_elem(table_.fd(), &claim.first, &free_usdt_slot, BPF_ANY);
  }
}

uint32_t UsdtSlots::slot_for(const UsdtLayout& layout) {
  for (const auto& [slot, held] : claimed_) {
    if (held == layout) return slot;
  }
  // The table itself records what is taken. In a borrowed object libbpf may be filling it too, from
  // the other end.
  static std::mutex lock;
  const std::lock_guard held{lock};
  for (uint32_t slot = table_.info().capacity; slot-- > 0;) {
    const auto key = std::as_bytes(std::span{&slot, 1});
    UsdtLayout present;
    if (!table_.get(key, std::as_writable_bytes(std::span{&present, 1}))) continue;
    if (present != free_usdt_slot) continue;
    table_.set(key, std::as_bytes(std::span{&layout, 1}));
    claimed_.emplace_back(slot, layout);
    return slot;
  }
  throw Error(
      ErrorKind::limit_reached,
      formatted("the object has room for only {} USDT argument layouts", table_.info().capacity),
      "define a larger BPF_USDT_MAX_SPEC_CNT before including usdt.bpf.h");
}

}  // namespace perfhook::bpf::detail
