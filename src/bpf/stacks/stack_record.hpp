#pragma once

#include <perfhook/bpf/stack_reader.hpp>

#include <cstdint>
#include <string_view>

// The reader's side of bpf/include/perfhook/stacks.bpf.h. Objects that were compiled against
// that header stay around, so these layouts must not change.
namespace perfhook::bpf::detail {

constexpr std::string_view stack_ring_name = "perfhook_stacks";
constexpr uint32_t most_kernel_frames = 127;
constexpr uint32_t most_user_frames = 1024;

/// For hooks that can be hit every microsecond: room for the copies of over 10,000 shallow stacks,
/// until a new process has its unwind tables.
constexpr uint64_t stack_ring_for_bursts = 32 << 20;

struct StackSettings {
  uint32_t depth;
  uint32_t pid_namespace;
  uint32_t generation;
};

/// In the ring, `frames` addresses follow it: leaf first, and so the kernel's first.
struct StackHeader {
  StackId id;
  uint64_t time;
  uint32_t pid;
  uint32_t is_cut;
  uint32_t kernel_frames;
  uint32_t frames;
};

}  // namespace perfhook::bpf::detail
