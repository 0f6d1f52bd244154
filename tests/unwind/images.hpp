#pragma once

#include <fstream>
#include <sstream>

#include "symbols/elf_image.hpp"

namespace perfhook::test {

inline std::string content_of(const std::string& path) {
  std::ostringstream content;
  content << std::ifstream{path, std::ios::binary}.rdbuf();
  return content.str();
}

inline symbols::detail::ElfImage image_from(const std::string& content) {
  return {std::vector<char>(content.begin(), content.end()), "image"};
}

}  // namespace perfhook::test
