#pragma once

#include "sys/fd.hpp"

struct bpf_program;

namespace perfhook::bpf::detail {

/// Runs a built-in program on each task of this pid namespace, inside the kernel.
class TaskScan {
 public:
  /// `loaded` has the section "raw_tp", and takes a `struct bpf_iter__task*`.
  explicit TaskScan(const bpf_program* loaded);

  void run() const;

 private:
  sys::Fd link_;
};

}  // namespace perfhook::bpf::detail
