#include "bpf/overflow/counter_array.hpp"

#include <bpf/bpf.h>

#include <cerrno>

#include "base/text.hpp"
#include "sys/failure.hpp"

namespace perfhook::bpf::detail {

using perfhook::detail::concat;
using perfhook::detail::quote;

CounterArray::CounterArray(RawMap map) : map_(std::move(map)) {
  if (map_.info().kind == MapKind::perf_event_array) return;
  throw Error(ErrorKind::invalid_argument,
              concat("map ", quote(map_.info().name), " is of type ", map_.info().kernel_type,
                     " and cannot hold events"),
              "declare it as BPF_MAP_TYPE_PERF_EVENT_ARRAY");
}

std::shared_ptr<void> CounterArray::insert(int cpu, int fd) {
  const std::string attempt = concat("cannot put CPU ", cpu, " in map ", quote(map_.info().name));
  if (static_cast<uint32_t>(cpu) >= map_.info().capacity) {
    throw Error(ErrorKind::invalid_argument,
                concat(attempt, ": its max_entries is ", map_.info().capacity),
                "leave max_entries out, which gives it one entry for each CPU");
  }
  if (bpf_map_update_elem(map_.fd(), &cpu, &fd, BPF_ANY) != 0) throw sys::failure(errno, attempt);
  events_[cpu].push_back(fd);
  return {nullptr, [self = shared_from_this(), cpu, fd](void*) { self->withdraw(cpu, fd); }};
}

void CounterArray::withdraw(int cpu, int fd) noexcept {
  std::vector<int>& events = events_[cpu];
  const bool in_map = events.back() == fd;
  std::erase(events, fd);
  if (!owner_.may_switch()) return;
  if (events.empty()) {
    bpf_map_delete_elem(map_.fd(), &cpu);
  } else if (in_map) {
    bpf_map_update_elem(map_.fd(), &cpu, &events.back(), BPF_ANY);
  }
}

}  // namespace perfhook::bpf::detail
