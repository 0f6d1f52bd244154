#pragma once

#include <memory>
#include <string>
#include <system_error>

namespace perfhook {

/// What sort of obstacle stopped a call. More kinds may be added.
enum class ErrorKind {
  failed,            ///< None of the below.
  invalid_argument,  ///< The request is malformed or contradicts itself.
  not_found,         ///< A named process, CPU, file, event, handler or map does not exist.
  not_supported,     ///< This kernel or hardware cannot do it.
  not_permitted,     ///< The caller lacks a privilege.
  limit_reached,     ///< Out of descriptors, locked memory, counters or map entries.
};

/// Every failure in perfhook: what was tried and what stood in the way, then what to do about it.
///
///     catch (const perfhook::Error& e) { std::cerr << e.what() << "\nhint: " << e.hint(); }
class Error : public std::system_error {
 public:
  /// `errnum` is the errno of the call that failed; what() then ends with its name, as "(ENOENT)".
  /// Without one, code() is the errno closest to `kind`.
  Error(ErrorKind kind, const std::string& message, std::string hint, int errnum = 0);

  [[nodiscard]] ErrorKind kind() const noexcept { return kind_; }
  /// The fix. Empty only where perfhook knows none.
  [[nodiscard]] const std::string& hint() const noexcept;
  [[nodiscard]] const char* what() const noexcept override;

 private:
  struct Text;
  ErrorKind kind_;
  std::shared_ptr<const Text> text_;
};

}  // namespace perfhook
