#include "sys/bpf_link.hpp"

#include <linux/bpf.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>

namespace perfhook::sys {
namespace {

constexpr uint32_t perf_event_attach_type = 41;
constexpr uint32_t multi_link_on_return = 1;

// BPF_LINK_CREATE's part of bpf_attr. An older kernel accepts it as long as the excess is zero.
struct LinkRequest {
  uint32_t program = 0;
  uint32_t target = 0;
  uint32_t attach_type = 0;
  uint32_t flags = 0;
  std::array<uint64_t, 6> details{};
};

uint64_t user_pointer(const void* data) { return reinterpret_cast<uintptr_t>(data); }

template <class T>
uint64_t user_array(std::span<T> items) {
  return items.empty() ? 0 : user_pointer(items.data());
}

// Two 32-bit fields that share a word, on a little-endian machine.
uint64_t field_pair(uint64_t first, uint64_t second) { return first | second << 32; }

Fd create_link(int program, int target, uint32_t attach_type, std::array<uint64_t, 6> details) {
  LinkRequest request{static_cast<uint32_t>(program), static_cast<uint32_t>(target), attach_type, 0,
                      details};
  return Fd{static_cast<int>(::syscall(SYS_bpf, BPF_LINK_CREATE, &request, sizeof request))};
}

bool read_object_info(int object, void* info, size_t size) {
  bpf_attr request{};
  request.info.bpf_fd = object;
  request.info.info_len = static_cast<uint32_t>(size);
  request.info.info = user_pointer(info);
  return ::syscall(SYS_bpf, BPF_OBJ_GET_INFO_BY_FD, &request, sizeof request.info) == 0;
}

// One 64-bit word of bpf_link_info. The kernel copies the struct in, fills what it knows and copies
// it back, so a word that comes back unchanged is one that it does not know.
std::optional<uint64_t> link_info_word(int link, size_t index) {
  constexpr uint64_t untouched = 0xA5A5'5A5A'A5A5'5A5A;
  std::array<uint64_t, 8> info{};
  info.at(index) = untouched;
  if (!read_object_info(link, info.data(), (index + 1) * sizeof(uint64_t))) return std::nullopt;
  if (info.at(index) == untouched) return std::nullopt;
  return info.at(index);
}

}  // namespace

Fd link_raw_tracepoint(int program, const char* name, uint64_t cookie) {
  std::array<uint64_t, 3> request{user_pointer(name), field_pair(program, 0), cookie};
  return Fd{static_cast<int>(
      ::syscall(SYS_bpf, BPF_RAW_TRACEPOINT_OPEN, request.data(), sizeof request))};
}

Fd link_perf_event(int program, int event, uint64_t cookie) {
  return create_link(program, event, perf_event_attach_type, {cookie});
}

Fd link_kprobes(int program, std::span<const uint64_t> addresses,
                std::span<const char* const> names, std::span<const uint64_t> cookies,
                bool on_return) {
  return create_link(program, 0, kprobe_multi_attach_type,
                     {field_pair(on_return ? multi_link_on_return : 0, cookies.size()),
                      user_array(names), user_array(addresses), user_array(cookies)});
}

Fd link_uprobes(int program, const std::string& path, std::span<const uint64_t> offsets,
                std::span<const uint64_t> semaphores, std::span<const uint64_t> cookies,
                bool on_return) {
  return create_link(
      program, 0, uprobe_multi_attach_type,
      {user_pointer(path.c_str()), user_array(offsets), user_array(semaphores), user_array(cookies),
       field_pair(offsets.size(), on_return ? multi_link_on_return : 0)});
}

std::optional<uint64_t> missed_kprobe_hits(int link) {
  constexpr uint32_t kprobe_multi_link_type = 8;
  constexpr size_t kprobe_multi_missed = 4;
  constexpr size_t perf_event_kprobe_missed = 6;
  uint32_t type = 0;
  if (!read_object_info(link, &type, sizeof type)) return std::nullopt;
  return link_info_word(
      link, type == kprobe_multi_link_type ? kprobe_multi_missed : perf_event_kprobe_missed);
}

bool describes_tracepoint_link(int link) {
  constexpr size_t perf_event_tracepoint_cookie = 5;
  return link_info_word(link, perf_event_tracepoint_cookie).has_value();
}

std::optional<uint32_t> test_run(int program, std::span<const uint64_t> arguments, int cpu) {
  bpf_attr request{};
  request.test = {.prog_fd = static_cast<uint32_t>(program),
                  .ctx_size_in = static_cast<uint32_t>(arguments.size_bytes()),
                  .ctx_in = user_array(arguments),
                  .flags = cpu >= 0 ? BPF_F_TEST_RUN_ON_CPU : 0,
                  .cpu = static_cast<uint32_t>(cpu >= 0 ? cpu : 0)};
  // The size ends at `cpu`, as it does in Linux 5.10.
  const size_t size = offsetof(bpf_attr, test.cpu) + sizeof request.test.cpu;
  if (::syscall(SYS_bpf, BPF_PROG_TEST_RUN, &request, size) != 0) return std::nullopt;
  return request.test.retval;
}

uint64_t recursion_misses(int program) {
  bpf_prog_info info{};
  read_object_info(program, &info, sizeof info);
  return info.recursion_misses;
}

}  // namespace perfhook::sys
