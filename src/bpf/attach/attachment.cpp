#include <perfhook/error.hpp>

#include <utility>

#include "base/handle.hpp"
#include "base/notes.hpp"
#include "bpf/attach/attachment_impl.hpp"
#include "bpf/object/access.hpp"

namespace perfhook::bpf {
namespace {

Attachment::Impl& attached(const std::unique_ptr<Attachment::Impl>& impl) {
  return *perfhook::detail::unless_moved(impl, "Attachment");
}

Attachment::Impl& switchable(const std::unique_ptr<Attachment::Impl>& impl) {
  attached(impl).owner.require("attachment");
  return *impl;
}

}  // namespace

Attachment::Impl::Impl(const Object& attached_object)
    : object(detail::ObjectAccess::share(attached_object)) {}

void Attachment::Impl::set_rate(Rate /*rate*/) {
  throw Error(ErrorKind::invalid_argument, "a probe has no period: its handler runs on every hit",
              "count the hits in the handler and return early from most");
}

Attachment::Attachment(std::unique_ptr<Impl> impl) noexcept : impl_(std::move(impl)) {}
Attachment::Attachment(Attachment&&) noexcept = default;

Attachment& Attachment::operator=(Attachment&& other) noexcept {
  const Attachment replaced{std::exchange(impl_, std::move(other.impl_))};
  return *this;
}

Attachment::~Attachment() {
  if (!impl_ || !impl_->owner.may_switch()) return;
  try {
    impl_->switch_off();
  } catch (const std::exception&) {
    // Closing the descriptors is all that is left to do.
  }
}

void Attachment::disable() { switchable(impl_).set_enabled(false); }

void Attachment::enable() { switchable(impl_).set_enabled(true); }

void Attachment::set_rate(Rate rate) { switchable(impl_).set_rate(rate); }

void Attachment::refresh() { switchable(impl_).refresh(); }

Loss Attachment::loss() const { return hook_loss() += attached(impl_).object.loss(); }

Loss Attachment::hook_loss() const { return attached(impl_).hook_loss(); }

std::vector<std::string> Attachment::notes() const {
  std::vector<std::string> all = attached(impl_).notes();
  for (const detail::Remark& remark : impl_->remarks) merge_notes(all, remark());
  return all;
}

bool Attachment::is_gated() const { return attached(impl_).is_gated(); }

std::vector<std::string> Attachment::files() const { return attached(impl_).files(); }

std::vector<std::string> Attachment::sites() const { return attached(impl_).sites.names(); }

std::vector<int> Attachment::fds() const { return attached(impl_).fds(); }

}  // namespace perfhook::bpf
