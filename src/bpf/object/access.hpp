#pragma once

#include <bpf/libbpf.h>
#include <perfhook/bpf/object.hpp>

#include <memory>
#include <string>
#include <string_view>

// What the builders need from an Object. A map comes from Object::raw_map(), which owns its fd.
namespace perfhook::bpf::detail {

class Scope;

struct ObjectAccess {
  static Object wrap(std::shared_ptr<const LoadedObject> loaded) noexcept;
  /// Throws if the Object was moved from.
  static const std::shared_ptr<const LoadedObject>& loaded(const Object& object);
  /// A second handle, which keeps the object loaded. If that is borrowed, only loss() may be called
  /// once attach() has returned.
  static Object share(const Object& object);
  /// What a spec has opened and not yet loaded.
  static bpf_object* opened(ObjectSpec& spec);
  /// What becomes LoadedObject::scope.
  static std::shared_ptr<const Scope>& scope(ObjectSpec& spec);
};

struct Handler {
  HandlerInfo info;
  /// These two belong to the object: duplicate the fd to keep it beyond attach().
  int fd = -1;
  bpf_program* program = nullptr;
};

/// Throws if there is no such handler, or it was left out.
Handler find_handler(const Object& object, std::string_view name);

/// Throws also if it is of another kind. `hook` completes "cannot attach handler 'x' to ...". With
/// an empty `name`, gives the object's only handler of that kind.
Handler find_handler(const Object& object, std::string_view name, HandlerKind kind,
                     std::string_view hook);

}  // namespace perfhook::bpf::detail
