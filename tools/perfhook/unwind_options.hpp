#pragma once

#include <perfhook/bpf/stack_reader.hpp>

#include "frame/command_line.hpp"
#include "ranges.hpp"

// The options of every command that takes stacks.
namespace perfhook::cli {

inline Option depth_option() {
  return {.name = "depth",
          .value_name = "N",
          .help = "The most user frames in a stack, up to 1024 (default 512)"};
}

inline Option unwind_option() {
  return {.name = "unwind",
          .value_name = "METHOD",
          .help = "Find callers by frame pointers, unwind tables or, by default, both",
          .choices = {"auto", "fp", "dwarf"}};
}

inline Option unwind_memory_option() {
  return {.name = "unwind-memory",
          .value_name = "SIZE",
          .help = "Kernel memory for unwind tables (default 16M)"};
}

inline void take_unwind_options(const CommandLine& line, bpf::StackOptions& options) {
  options.depth =
      static_cast<uint32_t>(line.count("depth", ranges::stack_depth).value_or(options.depth));
  const auto method = line.text("unwind");
  if (method == "fp") options.unwind = bpf::Unwind::frame_pointers;
  if (method == "dwarf") options.unwind = bpf::Unwind::tables;
  options.unwind_memory = line.size("unwind-memory", ranges::unwind_bytes);
}

}  // namespace perfhook::cli
