#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace perfhook::sys {

/// Where the first file system of this type is mounted, if it has that option when one is given.
std::optional<std::string> find_mount(std::string_view type, std::string_view option = {});

/// Makes a descriptor that is open for reading lead to the same file through a mount of its own,
/// which is attached nowhere. The file's mount can then be unmounted. That takes CAP_SYS_ADMIN and
/// a mount of the caller's namespace; without them it does nothing.
void move_off_its_mount(int fd) noexcept;

}  // namespace perfhook::sys
