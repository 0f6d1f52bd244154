#pragma once

#include <string>
#include <string_view>

namespace perfhook::manual {

std::string man_page();
std::string bash_completion();
std::string zsh_completion();
std::string fish_completion();

/// With a backslash before each character that is in `special`.
inline std::string backslashed(std::string_view text, std::string_view special) {
  std::string out;
  for (const char c : text) {
    if (special.find(c) != std::string_view::npos) out += '\\';
    out += c;
  }
  return out;
}

}  // namespace perfhook::manual
