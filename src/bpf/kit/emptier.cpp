#include "bpf/kit/emptier.hpp"

#include <bpf/bpf.h>
#include <take_entries.skel.h>
#include <perfhook/bpf/plain.hpp>

#include <algorithm>

#include "base/text.hpp"
#include "bpf/loader/built_in.hpp"
#include "bpf/map/map_state.hpp"
#include "sys/bpf_link.hpp"

namespace perfhook::bpf::detail {

void Emptier::prepare() {
  if (program_) return;
  const BuiltIn<take_entries_bpf> taker{"the reader of " + quote(hash_.info().name)};
  bpf_map* keys = taker->maps.keys;
  bpf_map* values = taker->maps.values;
  bpf_map__set_value_size(keys, hash_.info().key_size);
  bpf_map__set_value_size(values, hash_.info().value_size);
  reuse_map(taker->maps.source, hash_.fd());
  taker.load();
  // Once an entry has been deleted, reading its copy must not fail as a system call could.
  auto copies = view_map(values, nullptr);
  if (!copies->memory) throw map_failure(ENOMEM, "drain", hash_.info());
  program_ = {sys::Fd::duplicate(bpf_program__fd(taker->progs.take_entries)),
              RawMap{view_map(keys, nullptr)}, RawMap{std::move(copies)}};
}

std::vector<std::byte> Emptier::list_keys() const {
  const size_t key_size = hash_.info().key_size;
  std::vector<std::byte> keys;
  for (uint32_t count = 0; count < hash_.info().capacity; ++count) {
    keys.resize(keys.size() + key_size);
    std::byte* next = &keys[keys.size() - key_size];
    const int error =
        -bpf_map_get_next_key(hash_.fd(), count == 0 ? nullptr : next - key_size, next);
    if (error == 0) continue;
    if (error != ENOENT) throw map_failure(error, "drain", hash_.info());
    keys.resize(keys.size() - key_size);
    break;
  }
  return keys;
}

void Emptier::take_all(Entries& taken) {
  prepare();
  const std::vector<std::byte> keys = list_keys();
  const size_t key_size = hash_.info().key_size;
  const size_t total = keys.size() / key_size;
  const auto key_at = [&](size_t index) {
    return std::span{keys}.subspan(index * key_size, key_size);
  };
  std::vector<std::byte> value(hash_.info().value_size);
  taken.keys.reserve(taken.keys.size() + keys.size());
  taken.values.reserve(taken.values.size() + total * value.size());

  for (size_t first = 0; first < total;) {
    const uint64_t asked = std::min<size_t>(total - first, program_->keys.info().capacity);
    for (uint32_t i = 0; i < asked; ++i) program_->keys.set(bytes_of(i), key_at(first + i));
    const auto moved = sys::test_run(program_->fd.get(), {&asked, 1});
    if (!moved) throw map_failure(errno, "drain", hash_.info());
    for (uint32_t i = 0; i < *moved && program_->values.get(bytes_of(i), value); ++i) {
      const auto key = key_at(first + i);
      taken.keys.insert(taken.keys.end(), key.begin(), key.end());
      taken.values.insert(taken.values.end(), value.begin(), value.end());
    }
    // It stops at a key that someone else has erased.
    first += std::min<size_t>(asked, *moved + 1);
  }
}

}  // namespace perfhook::bpf::detail
