#include <perfhook/error.hpp>

#include <cerrno>
#include <cstring>

namespace perfhook {
namespace {

// The kernel's own "not supported", which leaks out of bpf(2) and has no name in libc.
constexpr int kernel_enotsupp = 524;

int closest_errno(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::invalid_argument:
      return EINVAL;
    case ErrorKind::not_found:
      return ENOENT;
    case ErrorKind::not_supported:
      return EOPNOTSUPP;
    case ErrorKind::not_permitted:
      return EPERM;
    case ErrorKind::limit_reached:
      return ENOSPC;
    case ErrorKind::failed:
      break;
  }
  return EIO;
}

std::string errno_suffix(int errnum) {
  if (errnum == 0) return {};
  const char* name = errnum == kernel_enotsupp ? "ENOTSUPP" : strerrorname_np(errnum);
  return " (" + (name != nullptr ? name : "errno " + std::to_string(errnum)) + ")";
}

}  // namespace

// Shared, so that copying an exception cannot throw.
struct Error::Text {
  std::string message;
  std::string hint;
};

Error::Error(ErrorKind kind, const std::string& message, std::string hint, int errnum)
    : std::system_error(errnum != 0 ? errnum : closest_errno(kind), std::generic_category()),
      kind_(kind),
      text_(std::make_shared<Text>(Text{message + errno_suffix(errnum), std::move(hint)})) {}

const std::string& Error::hint() const noexcept { return text_->hint; }

const char* Error::what() const noexcept { return text_->message.c_str(); }

}  // namespace perfhook
