#include "bpf/kit/emptier.hpp"

#include <bpf/bpf.h>
#include <take_entries.skel.h>
#include <perfhook/bpf/plain.hpp>

#include <algorithm>

#include "bpf/map/map_state.hpp"
#include "bpf/object/contents.hpp"
#include "bpf/object/load_failure.hpp"

namespace perfhook::bpf::detail {

void Emptier::prepare() {
  if (program_) return;
  const LibbpfLog log;
  size_t size = 0;
  const void* elf = take_entries_bpf::elf_bytes(&size);
  const OwnedObject object{bpf_object__open_mem(elf, size, nullptr)};
  if (!object) throw map_failure(errno, "drain", hash_.info());

  bpf_map* keys = find_map(object.get(), "keys");
  bpf_map* values = find_map(object.get(), "values");
  bpf_map__set_value_size(keys, hash_.info().key_size);
  bpf_map__set_value_size(values, hash_.info().value_size);
  int error = -bpf_map__reuse_fd(find_map(object.get(), "source"), hash_.fd());
  if (error == 0) error = -bpf_object__load(object.get());
  if (error != 0) throw_load_failure(error, "the reader of " + hash_.info().name, log);
  // Once an entry has been deleted, reading its copy must not fail as a system call could.
  auto copies = view_map(values, nullptr);
  if (!copies->memory) throw map_failure(ENOMEM, "drain", hash_.info());
  program_ = {sys::Fd::duplicate(bpf_program__fd(find_program(object.get(), "take_entries"))),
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
    bpf_test_run_opts run{};
    run.sz = sizeof run;
    run.ctx_in = &asked;
    run.ctx_size_in = sizeof asked;
    const int error = -bpf_prog_test_run_opts(program_->fd.get(), &run);
    if (error != 0) throw map_failure(error, "drain", hash_.info());
    for (uint32_t i = 0; i < run.retval && program_->values.get(bytes_of(i), value); ++i) {
      const auto key = key_at(first + i);
      taken.keys.insert(taken.keys.end(), key.begin(), key.end());
      taken.values.insert(taken.values.end(), value.begin(), value.end());
    }
    // It stops at a key that someone else has erased.
    first += std::min<size_t>(asked, run.retval + 1);
  }
}

}  // namespace perfhook::bpf::detail
