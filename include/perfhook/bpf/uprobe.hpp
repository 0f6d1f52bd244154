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
/// files first. With a pid or tid, an absolute path is read below that task's root.
class Uprobe : public Builder<Uprobe> {
 public:
  /// A symbol, a C++ or Rust name, or a shell pattern. Without parameters, a C++ name means every
  /// overload.
  Uprobe(std::string file, std::string function)
      : file_(std::move(file)), place_(std::move(function)) {}
  Uprobe(std::string file, symbols::Address address) : file_(std::move(file)), place_(address) {}
  Uprobe(std::string file, symbols::FileOffset offset) : file_(std::move(file)), place_(offset) {}

  Uprobe& on_return() {
    on_return_ = true;
    return *this;
  }
  /// The instruction so many bytes into a single named function. The kernel cannot tell whether one
  /// starts there, and a probe inside an instruction corrupts the program.
  Uprobe& offset(uint64_t bytes) {
    offset_ = bytes;
    return *this;
  }
  /// Allows a return probe in a Go program, which may then crash when a stack grows.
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
