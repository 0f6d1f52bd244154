#pragma once

#include <string>
#include <vector>

namespace perfhook::cli {

/// Does what the words after the program's name say, and gives the exit status. Throws on failure.
int dispatch(const std::vector<std::string>& words);

}  // namespace perfhook::cli
