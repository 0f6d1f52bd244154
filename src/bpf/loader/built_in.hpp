#pragma once

#include <bpf/libbpf.h>
#include <perfhook/error.hpp>

#include <cerrno>
#include <memory>
#include <string>

#include "bpf/loader/libbpf_log.hpp"
#include "bpf/loader/type_excerpt.hpp"
#include "sys/unshared_fd.hpp"

namespace perfhook::bpf::detail {

/// The Error for a bpf() call on one of the gate's own programs or maps.
Error built_in_failure(int errnum, const std::string& attempt, const std::string& reason = {});

/// Puts an existing map in the place of one that an object declares and has not yet created.
void reuse_map(bpf_map* declared, int map);

/// Puts a built-in program on a raw tracepoint for the whole system, until the result is destroyed.
/// With `may_be_absent`, the result is empty on a kernel that lacks the tracepoint.
sys::UnsharedFd hook_built_in(int program, const char* tracepoint, bool may_be_absent = false);

/// Owns a skeleton whose programs must be retyped or given other maps before they are loaded.
template <class Skeleton>
class BuiltIn {
 public:
  explicit BuiltIn(std::string role) : role_(std::move(role)), kernel_types_(elf()) {
    bpf_object_open_opts options{};
    options.sz = sizeof options;
    options.btf_custom_path = kernel_types_.path();
    const LibbpfLog log;
    skeleton_.reset(Skeleton::open(&options));
    if (!skeleton_) throw built_in_failure(errno, "cannot open " + role_, log.reason());
  }

  Skeleton* operator->() const noexcept { return skeleton_.get(); }

  void load() const {
    const LibbpfLog log;
    if (const int result = Skeleton::load(skeleton_.get()); result != 0) {
      throw built_in_failure(-result, "cannot load " + role_, log.reason());
    }
  }

 private:
  struct Destroy {
    void operator()(Skeleton* skeleton) const { Skeleton::destroy(skeleton); }
  };

  static std::span<const std::byte> elf() {
    size_t size = 0;
    const void* bytes = Skeleton::elf_bytes(&size);
    return {static_cast<const std::byte*>(bytes), size};
  }

  std::string role_;
  TypeExcerpt kernel_types_;
  std::unique_ptr<Skeleton, Destroy> skeleton_;
};

}  // namespace perfhook::bpf::detail
