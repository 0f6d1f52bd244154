#pragma once

#include <perfhook/detail/layouts.h>
#include <perfhook/bpf/stack_reader.hpp>

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "bpf/stacks/mapping_follower.hpp"

namespace perfhook::bpf::detail {

/// Sizes the maps of <perfhook/detail/unwind.bpf.h> in an object that is not loaded yet.
void size_unwind_maps(const bpf_object* opened, const StackOptions& options);

/// The reader's side of <perfhook/detail/unwind.bpf.h>. It finishes the walks that handlers hand
/// over, and gives the handlers the tables and mappings that those needed.
class Unwinder {
 public:
  /// `symbolizer` must outlive it.
  Unwinder(const Object& object, symbols::Symbolizer& symbolizer, const StackOptions& options);
  Unwinder(const Unwinder&) = delete;
  Unwinder& operator=(const Unwinder&) = delete;
  ~Unwinder();

  /// Keeps a part of a walk that a handler has handed over, until finish() needs it.
  void take(const perfhook_stack_piece& piece);
  void take(const perfhook_stopped_walk& walk);
  void on_change(const MappingChange& change);
  /// Adds the missing callers, if the stack is one that was handed over. The symbolizer must know
  /// the mappings of its time.
  void finish(perfhook_stack_header& header, std::vector<uint64_t>& addresses);
  /// Lets handlers use what the calls above have learnt.
  void publish();
  /// Frees what exited processes left. For about once a second.
  void sweep();

  [[nodiscard]] size_t memory_in_use() const;
  [[nodiscard]] std::vector<std::string> notes() const;

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace perfhook::bpf::detail
