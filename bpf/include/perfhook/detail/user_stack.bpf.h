// How stacks.bpf.h walks the user half of a stack.
//
// The functions that are not static are so for the verifier, which checks such a function once
// however often it is called. Before Linux 5.12 they can take only numbers, hence `slot`.
#pragma once

#include <perfhook/detail/task.bpf.h>
#include <perfhook/detail/unwind_step.h>
#include <perfhook/ring.bpf.h>

#define PERFHOOK_FRAMES (PERFHOOK_KERNEL_FRAMES + PERFHOOK_USER_FRAMES)

PERFHOOK_RING(perfhook_stacks, struct perfhook_stack_header, 4 << 20);

#if defined(__TARGET_ARCH_arm64)
#define PERFHOOK_IS_32_BIT(mode) (((mode)&0x10) != 0)
#elif defined(__TARGET_ARCH_x86)
#define PERFHOOK_IS_32_BIT(mode) (((mode)&0xffff) == 0x23)
#else
#error "define __TARGET_ARCH_x86 or __TARGET_ARCH_arm64, as perfhook_add_bpf_object does"
#endif

// Where one stack is put together. The header and the addresses, leaf first, are sent as they lie.
struct perfhook_stack_room {
  __u64 users;
  __u64 most_frames;
  // The task's in user mode. A walk may change them.
  __u64 registers[PERFHOOK_SAVED_REGS];
  struct perfhook_stack_header header;
  __u64 addresses[PERFHOOK_FRAMES];
};

// Handlers can interrupt one another: a task, a soft interrupt, an interrupt and an NMI.
#define PERFHOOK_STACK_ROOMS 4

struct {
  __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
  __uint(max_entries, PERFHOOK_STACK_ROOMS);
  __type(key, __u32);
  __type(value, struct perfhook_stack_room);
} stacks__perfhook_rooms SEC(".maps");

static __always_inline struct perfhook_stack_room* perfhook_stack_room_at(__u32 slot) {
  return bpf_map_lookup_elem(&stacks__perfhook_rooms, &slot);
}

// Gives 0 if the stack is at its greatest depth already.
static __always_inline int perfhook_push_frame(struct perfhook_stack_room* room, __u64 address) {
  __u64 at = room->header.frames;
  asm volatile("" : "+r"(at));
  if (at >= room->most_frames || at >= PERFHOOK_FRAMES) return 0;
  room->addresses[at] = address;
  room->header.frames = at + 1;
  return 1;
}

// The kernel saves them at the top of the task's kernel stack whenever it leaves user mode. Gives 0
// for a task that has no user half: a kernel thread, or one in the middle of an exit or exec.
static __always_inline int perfhook_read_user_registers(struct perfhook_stack_room* room) {
  const __u32 kernel_thread = 0x00200000;
  const __u64 kernel_stack_size = 16384;
  struct task_struct___perfhook* task = perfhook_running_task();
  if ((BPF_CORE_READ(task, flags) & kernel_thread) || !BPF_CORE_READ(task, mm, start_code))
    return 0;
  const void* saved;
  if (bpf_core_enum_value_exists(enum bpf_func_id___perfhook, BPF_FUNC_task_pt_regs___perfhook)) {
    saved = (const void*)bpf_task_pt_regs(bpf_get_current_task_btf());
  } else {
    saved = BPF_CORE_READ(task, stack) + kernel_stack_size -
            bpf_core_type_size(struct pt_regs___perfhook);
  }
  return bpf_probe_read_kernel(room->registers, sizeof room->registers, saved) == 0 &&
         room->registers[PERFHOOK_REG_IP] != 0;
}

// The kernel runs the instruction under a uprobe from a copy, for which no file has unwind rules.
// For an address at or just past that copy, this gives the one in the original code.
__noinline long perfhook_original_address(__u64 address) {
  const __u64 longest_instruction = 15;
  struct task_struct___perfhook* task = perfhook_running_task();
  if (!bpf_core_field_exists(task->utask)) return (long)address;
  struct uprobe_task___perfhook* probed = BPF_CORE_READ(task, utask);
  if (!probed) return (long)address;
  const __u64 copy = BPF_CORE_READ(probed, xol_vaddr);
  if (copy == 0 || address - copy > longest_instruction) return (long)address;
  return (long)(BPF_CORE_READ(probed, vaddr) + (address - copy));
}

enum perfhook_walk { PERFHOOK_WALK_GOES_ON, PERFHOOK_WALK_AT_ROOT, PERFHOOK_WALK_CUT };

#define PERFHOOK_FRAMES_AT_ONCE 16

// A chain ends with a null link. A C library without frame pointers leaves any value there instead,
// but the frame of main() is known by how close it lies to the start of the stack.
static __always_inline int perfhook_end_of_chain(const struct perfhook_stack_room* room) {
  const __u64 start_up_frames_size = 384;
  if (room->header.frames < room->header.kernel_frames + 2) return PERFHOOK_WALK_CUT;
  if (room->registers[PERFHOOK_REG_FP] == 0) return PERFHOOK_WALK_AT_ROOT;
  struct task_struct___perfhook* task = perfhook_running_task();
  const __u64 above = BPF_CORE_READ(task, mm, start_stack) - room->registers[PERFHOOK_REG_SP];
  return above <= start_up_frames_size ? PERFHOOK_WALK_AT_ROOT : PERFHOOK_WALK_CUT;
}

__noinline int perfhook_follow_frame_pointers(__u32 slot) {
  struct perfhook_stack_room* room = perfhook_stack_room_at(slot);
  if (!room) return PERFHOOK_WALK_CUT;
#pragma nounroll
  for (int i = 0; i < PERFHOOK_FRAMES_AT_ONCE; ++i) {
    const __u64 frame = room->registers[PERFHOOK_REG_FP];
    struct {
      __u64 caller_frame, return_address;
    } link;
    if (frame < room->registers[PERFHOOK_REG_SP] || frame % 8 != 0 ||
        bpf_probe_read_user(&link, sizeof link, (const void*)frame) != 0) {
      return perfhook_end_of_chain(room);
    }
    room->registers[PERFHOOK_REG_FP] = link.caller_frame;
    room->registers[PERFHOOK_REG_SP] = frame + sizeof link;
    if (!link.return_address) return perfhook_end_of_chain(room);
    if (!perfhook_push_frame(room, perfhook_without_signature(link.return_address))) {
      return PERFHOOK_WALK_CUT;
    }
  }
  return PERFHOOK_WALK_GOES_ON;
}

// The room holds the task's registers, and its leaf as the last address. This adds the return
// addresses, and gives whether it reached the root.
__noinline int perfhook_walk_user_stack(__u32 slot) {
#pragma nounroll
  for (int i = 0; i <= PERFHOOK_USER_FRAMES / PERFHOOK_FRAMES_AT_ONCE; ++i) {
    const int walk = perfhook_follow_frame_pointers(slot);
    if (walk != PERFHOOK_WALK_GOES_ON) return walk == PERFHOOK_WALK_AT_ROOT;
  }
  return 0;
}
