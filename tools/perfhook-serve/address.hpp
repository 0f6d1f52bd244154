#pragma once

#include <string>

#include "sys/fd.hpp"

namespace perfhook::serve {

struct Address {
  std::string host;
  int port = 0;

  /// "127.0.0.1:9743", "[::1]:9743" or "localhost:9743". No other name is looked up.
  static Address parse(const std::string& text);
  [[nodiscard]] std::string to_string() const;
};

/// A listening socket that does not block. A port of 0 is replaced by the one that was chosen.
sys::Fd listen_on(Address& address);

}  // namespace perfhook::serve
