#pragma once

#include <perfhook/bpf/global.hpp>

#include <optional>

#include "bpf/gate/scope.hpp"
#include "bpf/object/access.hpp"

namespace perfhook::bpf::detail {

/// The scope that the object was prepared with if that is for this target, and else Scope::of().
std::shared_ptr<const Scope> scope_for(const Object& object, const Target& target);

/// The second program of a PERFHOOK_SCOPED handler, which makes a gate's tests itself and is
/// attached in the gate's place.
class ScopedTwin {
 public:
  /// Starts closed. Empty unless the handler has a twin that tests this scope. A twin has one
  /// switch, so it is given out once: a link of its first attachment may outlive that in a forked
  /// child.
  static std::optional<ScopedTwin> claim(const Object& object, const Handler& handler,
                                         const Scope& scope);

  /// It belongs to the object.
  [[nodiscard]] int fd() const noexcept { return fd_; }
  void set_open(bool open) const;

 private:
  ScopedTwin(int fd, Global<uint32_t> state) : fd_(fd), switch_(std::move(state)) {}

  int fd_;
  Global<uint32_t> switch_;
};

}  // namespace perfhook::bpf::detail
