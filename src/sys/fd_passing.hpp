#pragma once

#include <optional>
#include <utility>

#include "sys/fd.hpp"

// Descriptors sent through Unix sockets. Each call is safe between a fork and an exec.
namespace perfhook::sys {

/// Two connected close-on-exec sockets that keep messages apart. Empty, with errno set, on failure.
std::optional<std::pair<Fd, Fd>> open_socket_pair() noexcept;

/// Sends a copy of `fd` as one message, without blocking. False, with errno set, on failure.
bool send_fd(int socket, int fd) noexcept;

/// The descriptor in the next message, without blocking. Empty, with errno set, if there is none.
/// With `peek`, the message stays where it is.
Fd receive_fd(int socket, bool peek = false) noexcept;

}  // namespace perfhook::sys
