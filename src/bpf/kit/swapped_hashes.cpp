#include "bpf/kit/swapped_hashes.hpp"

#include <bpf/bpf.h>
#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/text.hpp"

namespace perfhook::bpf::detail {
namespace {

Error drained_elsewhere(const MapInfo& map) {
  return {
      ErrorKind::invalid_argument,
      formatted("cannot read {}: another Object has drained it", perfhook::detail::quote(map.name)),
      "borrow the bpf_object once, and keep that Object"};
}

}  // namespace

SwappedHashes::SwappedHashes(std::shared_ptr<const RawMap::Impl> first, sys::Fd spare_slot,
                             perfhook_state& state)
    : shape_(std::move(first)),
      first_(RawMap{shape_}),
      spare_slot_(std::move(spare_slot)),
      state_(&state) {}

void SwappedHashes::prepare() {
  if (!spare_) {
    const MapInfo& info = shape_->info;
    sys::Fd fd{bpf_map_create(BPF_MAP_TYPE_HASH, "perfhook_spare", info.key_size, info.value_size,
                              info.capacity, nullptr)};
    if (!fd) throw map_failure(errno, "create the second", info);
    if (state_->has_reader.exchange(1) != 0) throw drained_elsewhere(info);
    spare_.emplace(RawMap{view_twin(*shape_, std::move(fd))});
  }
  if (!is_idle_empty_) {
    wait_for_handlers();
    take_idle();
  }
  (state_->use_spare != 0 ? *spare_ : first_).prepare();
}

bool SwappedHashes::swap() {
  state_->use_spare ^= 1;
  is_idle_empty_ = false;
  if (is_spare_installed_) return false;
  // Until the spare is there, handlers fall back on the first hash.
  try {
    install_spare();
  } catch (const Error&) {
    state_->use_spare = 0;
    is_idle_empty_ = true;
    throw;
  }
  is_spare_installed_ = true;
  return true;
}

// An update of a map of maps waits for an RCU grace period (maybe_wait_bpf_programs).
void SwappedHashes::install_spare() const {
  const uint32_t slot = 0;
  const int fd = spare_->hash().fd();
  const int error = -bpf_map_update_elem(spare_slot_.get(), &slot, &fd, BPF_ANY);
  if (error != 0) throw map_failure(error, "swap", shape_->info);
}

// membarrier() waits for the same grace period without holding handlers off for an instant, as a
// map call does. It refuses on a nohz_full machine, and does not wait if only one CPU is online.
void SwappedHashes::wait_for_handlers() const {
  const bool has_waited = ::sysconf(_SC_NPROCESSORS_ONLN) > 1 &&
                          ::syscall(SYS_membarrier, MEMBARRIER_CMD_GLOBAL, 0, 0) == 0;
  if (!has_waited) install_spare();
}

void SwappedHashes::take_idle() {
  (state_->use_spare != 0 ? first_ : *spare_).take_all(taken_);
  is_idle_empty_ = true;
}

void SwappedHashes::visit_taken(const RawMap::BatchVisitor& visit) const {
  const size_t count = taken_.keys.size() / shape_->info.key_size;
  if (count > 0) visit(count, taken_.keys, taken_.values);
}

void SwappedHashes::peek(const RawMap::BatchVisitor& visit) const {
  if (!spare_ && state_->has_reader != 0) throw drained_elsewhere(shape_->info);
  visit_taken(visit);
  first_.hash().for_each_batch(visit);
  if (spare_) spare_->hash().for_each_batch(visit);
}

}  // namespace perfhook::bpf::detail
