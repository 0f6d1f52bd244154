#pragma once

#include <memory>
#include <string>
#include <string_view>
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
///
/// To say more about an error on its way up, change it in place and rethrow it, which keeps its
/// type and its errno. Copies made earlier do not change.
///
///     catch (perfhook::Error& e) { e.add_context("collector 'io': "); throw; }
class Error : public std::system_error {
 public:
  /// The part of a BPF object that kept it from loading. More kinds may be added.
  struct Subject {
    enum class Kind { none, handler, map };
    Kind kind = Kind::none;
    std::string name;
  };

  /// `errnum` is the errno of the call that failed; what() then ends with its name, as "(ENOENT)".
  /// Without one, code() is the errno closest to `kind`.
  Error(ErrorKind kind, const std::string& message, std::string hint, int errnum = 0);

  [[nodiscard]] ErrorKind kind() const noexcept { return kind_; }
  /// The errno of the call that failed, or 0 if no call did. Unlike code(), it is never a guess.
  [[nodiscard]] int errnum() const noexcept;
  /// The fix. Empty only where perfhook knows none.
  [[nodiscard]] const std::string& hint() const noexcept;
  [[nodiscard]] const Subject& subject() const noexcept;
  [[nodiscard]] const char* what() const noexcept override;
  /// The message without the context that was added, for a place that already says what was tried.
  [[nodiscard]] std::string_view reason() const noexcept;

  /// Puts text before the message. End it with a separator, such as ": ".
  Error& add_context(std::string_view context);
  /// Puts text after the message. Start it with a separator.
  Error& add_detail(std::string_view detail);
  Error& set_hint(std::string hint);
  Error& set_subject(Subject subject);

 private:
  struct Impl;
  template <class Change>
  Error& change(const Change& apply);

  ErrorKind kind_;
  std::shared_ptr<const Impl> impl_;
};

}  // namespace perfhook
