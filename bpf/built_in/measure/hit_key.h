// What hit_key.bpf.h and src/measure both read.
#pragma once

// A key is a row of 64-bit words: those of perfhook_task_key that are in use, then the parts.
#define PERFHOOK_MOST_PARTS 8

// Hashing takes time for each word, so count.bpf.c has a map for each of three lengths.
#define PERFHOOK_SHORT_KEY_WORDS 1
#define PERFHOOK_MEDIUM_KEY_WORDS 4
#define PERFHOOK_LONG_KEY_WORDS 32
#define PERFHOOK_CALL_KEY_WORDS 8
// With a stack, whose walk needs much of a program's 512 bytes of BPF stack for itself.
#define PERFHOOK_STACK_KEY_WORDS 12

// How a part is fetched. With none of these, it is bytes at an offset in the handler's context.
#define PERFHOOK_PART_TEXT 1U
// The context says where the data is. Unless it is text, the part's first word is its length.
#define PERFHOOK_PART_LOCATED 2U
#define PERFHOOK_PART_RELATIVE 4U
// It is known only when the call returns.
#define PERFHOOK_PART_RESULT 8U
