#include "sys/fd_passing.hpp"

#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <cstring>

namespace perfhook::sys {
namespace {

// One byte, since a message cannot be empty, and room for one descriptor.
struct FdMessage {
  char byte = 0;
  iovec data{&byte, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr header{.msg_iov = &data,
                .msg_iovlen = 1,
                .msg_control = control.data(),
                .msg_controllen = control.size()};
};

}  // namespace

std::optional<std::pair<Fd, Fd>> open_socket_pair() noexcept {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) return {};
  return std::pair{Fd{ends[0]}, Fd{ends[1]}};
}

bool send_fd(int socket, int fd) noexcept {
  FdMessage message;
  cmsghdr* const rights = CMSG_FIRSTHDR(&message.header);
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  rights->cmsg_len = CMSG_LEN(sizeof fd);
  std::memcpy(CMSG_DATA(rights), &fd, sizeof fd);
  return ::sendmsg(socket, &message.header, MSG_NOSIGNAL | MSG_DONTWAIT) == 1;
}

Fd receive_fd(int socket, bool peek) noexcept {
  FdMessage message;
  const ssize_t size =
      ::recvmsg(socket, &message.header, MSG_CMSG_CLOEXEC | MSG_DONTWAIT | (peek ? MSG_PEEK : 0));
  if (size < 0) return {};
  const cmsghdr* const rights = CMSG_FIRSTHDR(&message.header);
  if (rights == nullptr) {
    // The kernel drops a descriptor for which the receiver has no number left.
    errno = (message.header.msg_flags & MSG_CTRUNC) != 0 ? EMFILE : ENOMSG;
    return {};
  }
  int fd = -1;
  std::memcpy(&fd, CMSG_DATA(rights), sizeof fd);
  return Fd{fd};
}

}  // namespace perfhook::sys
