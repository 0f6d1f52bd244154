#pragma once

#include <perfhook/bpf/builder.hpp>

#include <string>
#include <utility>

namespace perfhook::bpf {

/// Runs a handler when a system call is entered or left. The name is the plain one, on every
/// architecture. 32-bit calls on a 64-bit kernel are not seen.
///
///     auto attached = Syscall{"openat"}.handler("on_open").pid(p).attach(object);
///
/// A SEC("tracepoint") handler gets 16 bytes of header, then each argument, or the result, as 64
/// bits. A SEC("ksyscall") handler needs kprobes, and gets its arguments through BPF_KSYSCALL.
class Syscall : public Builder<Syscall> {
 public:
  explicit Syscall(std::string name) : name_(std::move(name)) {}

  Syscall& on_return() {
    on_return_ = true;
    return *this;
  }

  [[nodiscard]] Attachment attach(const Object& object) const;

 private:
  std::string name_;
  bool on_return_ = false;
};

}  // namespace perfhook::bpf
