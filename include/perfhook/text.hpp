#pragma once

#include <string>
#include <string_view>

// Thread, file and symbol names are bytes that a traced process chose. These make them safe to
// show.
namespace perfhook {

/// A copy of `text` with U+FFFD for each byte that is not part of a UTF-8 character.
[[nodiscard]] std::string valid_utf8(std::string_view text);

/// valid_utf8() on one line, with control and text-direction characters spelt out as "\n", "\x1b"
/// or "\u202e". Applying it twice changes nothing.
[[nodiscard]] std::string printable(std::string_view text);

}  // namespace perfhook
