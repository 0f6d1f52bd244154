// What the unwinder in BPF and the stack reader tell each other. Objects that were compiled against
// these layouts stay around, so they must not change.
#pragma once

#include <perfhook/detail/unwind_step.h>

// NOLINTBEGIN(modernize-*, *-avoid-c-arrays): this is also C

enum { PERFHOOK_BY_FRAME_POINTERS, PERFHOOK_BY_TABLES, PERFHOOK_BY_EITHER };

// Tables and lists of code lie in one array of pages.
enum { PERFHOOK_PAGE_WORDS = 256 };

struct perfhook_unwind_page {
  __u32 words[PERFHOOK_PAGE_WORDS];
};

// One process between two execs. What is stored for it can never be applied to another.
struct perfhook_image {
  __u64 start_time;
  __u32 execs;
  __u32 process;
};

// An executable mapping. `offset` is that of `start` in the file. `table` and `index` are words
// among the pages, and no offset from `table_end` on has a rule.
struct perfhook_code {
  __u64 start;
  __u64 end;
  __u32 offset;
  __u32 table;
  __u32 index;
  __u32 table_end;
};

enum {
  PERFHOOK_CODE_WORDS = sizeof(struct perfhook_code) / 4,
  PERFHOOK_CODE_BITS = 13,
  // As an index: no walk has needed this file's table so far.
  PERFHOOK_TABLE_UNBUILT = 1,
};

// An image's mappings, in order of address. There are none if the reader cannot see them.
struct perfhook_code_list {
  __u32 first_word;
  __u32 count;
};

// A walk that lacks a table sends pieces of the stack, then where it stopped, then the frames that
// it has. The last of those is the ticket, and their header's is_cut is PERFHOOK_TO_BE_CONTINUED.
enum { PERFHOOK_TO_BE_CONTINUED = 2, PERFHOOK_PIECE_BYTES = 512 };

struct perfhook_copy_header {
  // Where a stack has its id, which is never zero.
  __u64 zeroes[2];
  __u64 ticket;
};

struct perfhook_stack_piece {
  struct perfhook_copy_header header;
  __u64 address;
  __u8 bytes[PERFHOOK_PIECE_BYTES];
};

struct perfhook_stopped_walk {
  struct perfhook_copy_header header;
  struct perfhook_image image;
  struct perfhook_cursor cursor;
};

// NOLINTEND(modernize-*, *-avoid-c-arrays)
