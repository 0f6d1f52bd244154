#pragma once

#include <perfhook/error.hpp>

#include <cstdint>
#include <string>
#include <string_view>

namespace perfhook::detail {

/// The text being parsed. Its parts are views into it, so each knows its own position.
class EventText {
 public:
  explicit EventText(std::string_view whole) : whole_(whole) {}

  /// "<problem> at position N of '<text>'", where `part` starts at the Nth byte.
  [[nodiscard]] Error error(std::string_view part, const std::string& problem, std::string hint,
                            ErrorKind kind = ErrorKind::invalid_argument) const;
  /// Reads `part` as decimal, or as hexadecimal after "0x".
  [[nodiscard]] uint64_t number(std::string_view part) const;

  /// Runs `lookup`, and adds the position of `part` to its complaints about the input.
  template <class Lookup>
  auto locate(std::string_view part, const Lookup& lookup) const {
    try {
      return lookup();
    } catch (Error& e) {
      if (e.kind() == ErrorKind::invalid_argument || e.kind() == ErrorKind::not_found) {
        e.add_detail(position_of(part));
      }
      throw;
    }
  }

 private:
  [[nodiscard]] std::string position_of(std::string_view part) const;

  std::string_view whole_;
};

}  // namespace perfhook::detail
