#pragma once

#include <perfhook/bpf/attachment.hpp>
#include <perfhook/bpf/object.hpp>

#include <string>
#include <vector>

#include "bpf/attach/remark.hpp"
#include "bpf/attach/sites.hpp"
#include "sys/owner.hpp"

namespace perfhook::bpf {

/// What each kind of hook implements. The destructor releases what this process holds. It also runs
/// in forked children, so whatever it changes in the kernel must ask `owner` first.
struct Attachment::Impl {
  explicit Impl(const Object& attached_object);
  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;
  virtual ~Impl() = default;

  virtual void set_enabled(bool enabled) = 0;
  /// Called before the destructor, in the owner alone. It must stop the handler even though a
  /// forked child has copies of every descriptor.
  virtual void switch_off() { set_enabled(false); }
  /// Refuses unless overridden.
  virtual void set_rate(Rate rate);
  virtual void refresh() {}
  virtual Loss hook_loss() = 0;
  [[nodiscard]] virtual std::vector<std::string> notes() const = 0;
  [[nodiscard]] virtual bool is_gated() const = 0;
  [[nodiscard]] virtual std::vector<int> fds() const = 0;
  [[nodiscard]] virtual std::vector<std::string> files() const { return {}; }

  sys::Owner owner;
  Object object;
  detail::Sites sites;
  /// Attachment::notes() adds these to notes().
  std::vector<detail::Remark> remarks;
  /// Set by an owner that takes other tasks' work out of a gated group's counts, so that notes()
  /// does not warn of it.
  bool discounts_other_tasks = false;
  /// Set by an owner whose handler counts throttling, and which tells of it in its own words.
  bool tells_of_throttling = false;
};

}  // namespace perfhook::bpf
