#pragma once

#include <string_view>
#include <utility>

// What the library needs of its public classes, and users do not.
namespace perfhook::detail {

[[noreturn]] void refuse_moved_from(std::string_view type);

/// The pointer that a handle of this `type` keeps its state in. Throws if it has been moved from.
template <class Pointer>
const Pointer& unless_moved(const Pointer& state, const char* type) {
  if (!state) refuse_moved_from(type);
  return state;
}

/// A friend of the public classes that have private parts for the library's own use.
struct Access {
  template <class Result, class... Parts>
  static Result make(Parts&&... parts) {
    return Result(std::forward<Parts>(parts)...);
  }
  template <class Handle>
  static const auto& impl(const Handle& handle) {
    return handle.impl_;
  }
};

}  // namespace perfhook::detail
