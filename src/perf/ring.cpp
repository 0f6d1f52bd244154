#include "perf/ring.hpp"

#include <sys/mman.h>
#include <sys/resource.h>
#include <perfhook/cpu_set.hpp>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <cstring>

#include "base/text.hpp"
#include "sys/failure.hpp"
#include "sys/file.hpp"

namespace perfhook::detail {
namespace {

constexpr size_t largest_ring = size_t{1} << 30;
constexpr size_t largest_record = UINT16_MAX;

std::string describe_locked_memory_limits() {
  const auto allowance = sys::read_number("/proc/sys/kernel/perf_event_mlock_kb");
  rlimit limit{};
  ::getrlimit(RLIMIT_MEMLOCK, &limit);
  return formatted(
      "kernel.perf_event_mlock_kb ({} for each of {} CPUs, shared by all of this user's rings) "
      "plus RLIMIT_MEMLOCK ({} KiB)",
      allowance ? formatted("{} KiB", *allowance) : "an unknown amount", CpuSet::online().size(),
      limit.rlim_cur / 1024);
}

}  // namespace

std::optional<Ring> Ring::map(int event, size_t data_size) {
  // Only a writable mapping makes the kernel respect the tail.
  sys::Mapping mapping{event, sys::page_size() + data_size, PROT_READ | PROT_WRITE};
  if (!mapping) return std::nullopt;
  return Ring{std::move(mapping)};
}

Ring::Ring(sys::Mapping mapping)
    : mapping_(std::move(mapping)),
      control_(reinterpret_cast<perf_event_mmap_page*>(mapping_.bytes().data())),
      data_(mapping_.bytes().subspan(sys::page_size())),
      wrapped_record_(new std::byte[std::min(data_.size(), largest_record)]),
      tail_(control_->data_tail) {}

std::span<const std::byte> Ring::front() {
  // Records are multiples of 8 bytes long, so a header never wraps.
  const size_t start = tail_ & (data_.size() - 1);
  perf_event_header header{};
  std::memcpy(&header, &data_[start], sizeof header);
  if (header.size == 0 || header.size % sizeof header != 0 || header.size > data_.size()) {
    release(head() - tail_);
    throw Error(ErrorKind::failed,
                formatted("a perf ring holds a record of {} bytes, which cannot be; its unread "
                          "records were dropped",
                          header.size),
                "look for a stray write to the ring's memory");
  }
  const size_t before_end = data_.size() - start;
  if (header.size <= before_end) return data_.subspan(start, header.size);
  std::memcpy(wrapped_record_.get(), &data_[start], before_end);
  std::memcpy(wrapped_record_.get() + before_end, data_.data(), header.size - before_end);
  return {wrapped_record_.get(), header.size};
}

size_t ring_size_for(size_t bytes) {
  if (bytes > largest_ring) {
    throw Error(ErrorKind::invalid_argument, formatted("a ring of {} bytes is too large", bytes),
                "a ring holds at most 1 GiB");
  }
  return std::bit_ceil(std::max(bytes, sys::page_size()));
}

Error explain_ring_failure(int errnum, size_t count, size_t data_size) {
  const std::string attempt = formatted("cannot map {}{} of {} KiB", count,
                                        count == 1 ? " ring" : " rings", data_size / 1024);
  if (errnum != EPERM) {
    return sys::failure(errnum, attempt, errnum == ENOMEM ? "ask for smaller rings" : "");
  }
  return {ErrorKind::limit_reached,
          formatted("{}: locked memory is limited to {}", attempt, describe_locked_memory_limits()),
          "ask for smaller rings, raise 'ulimit -l' or that sysctl, or grant CAP_IPC_LOCK", errnum};
}

}  // namespace perfhook::detail
