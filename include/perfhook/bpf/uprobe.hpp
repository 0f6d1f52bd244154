#pragma once

#include <perfhook/bpf/builder.hpp>
#include <perfhook/symbols/elf_file.hpp>

#include <cstdint>
#include <string>
#include <utility>
#include <variant>

namespace perfhook::bpf {

/// Runs a SEC("uprobe") handler in a function of a program or library.
///
///     auto attached = Uprobe{"./app", "app::work"}.handler("on_work").pid(p).attach(object);
///
/// `file` is a path, or a short name ("c", "libssl", "bash") that is sought among the target's own
/// files first. With a pid or tid, an absolute path is read below that task's root. The probe
/// follows the file when it is replaced, as long as Attachment::refresh() is called.
class Uprobe : public Builder<Uprobe> {
 public:
  /// A symbol, a C++ or Rust name, or a shell pattern. Without parameters, a C++ name means every
  /// overload.
  Uprobe(std::string file, std::string function)
      : file_(std::move(file)), place_(std::move(function)) {}
  Uprobe(std::string file, symbols::Address address) : file_(std::move(file)), place_(address) {}
  Uprobe(std::string file, symbols::FileOffset offset) : file_(std::move(file)), place_(offset) {}

  /// Runs the handler when a call returns. The probes go on the function's return instructions, so
  /// exceptions, long jumps and coroutines work as they do without them. Where those cannot all be
  /// found, the kernel's return probe stands in, and Attachment::notes() says so.
  Uprobe& on_return() {
    on_return_ = true;
    return *this;
  }
  /// The instruction so many bytes into a single named function. attach() throws if none starts
  /// there.
  Uprobe& offset(uint64_t bytes) {
    offset_ = bytes;
    return *this;
  }
  /// Allows what may harm a program, and is otherwise refused: the kernel's return probe on a
  /// function that it is known to break or outside the target, a return probe in Go, and a place
  /// that cannot be checked to be the start of an instruction.
  Uprobe& force() {
    force_ = true;
    return *this;
  }

  [[nodiscard]] Attachment attach(const Object& object) const;

 private:
  std::string file_;
  std::variant<std::string, symbols::Address, symbols::FileOffset> place_;
  uint64_t offset_ = 0;
  bool on_return_ = false;
  bool force_ = false;
};

/// Runs a SEC("usdt") handler at every site of a statically defined probe. The handler reads the
/// arguments and its cookie through libbpf's usdt.bpf.h. `file` is as for Uprobe.
///
///     auto attached = Usdt{"python3", "python", "gc__start"}.pid(p).attach(object);
class Usdt : public Builder<Usdt> {
 public:
  Usdt(std::string file, std::string provider, std::string name)
      : file_(std::move(file)), provider_(std::move(provider)), name_(std::move(name)) {}

  [[nodiscard]] Attachment attach(const Object& object) const;

 private:
  std::string file_;
  std::string provider_;
  std::string name_;
};

}  // namespace perfhook::bpf
