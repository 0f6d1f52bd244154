#include "bpf/uprobe/probed_file.hpp"

#include <fcntl.h>

#include <cerrno>
#include <csignal>
#include <ctime>

#include "symbols/elf_parts.hpp"
#include "sys/failure.hpp"

namespace perfhook::bpf::detail {
namespace {

bool operator==(const statx_timestamp& a, const statx_timestamp& b) {
  return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

}  // namespace

FileState::FileState(int fd) {
  if (::statx(fd, "", AT_EMPTY_PATH, STATX_BASIC_STATS | STATX_BTIME, &status_) != 0) {
    throw sys::failure(errno, "cannot look at a probed file");
  }
}

FileState::FileState(const symbols::ElfFile& file)
    : FileState(symbols::detail::image_of(file).file().fd.get()) {}

// An overlay may use the upper bits for the number of a layer.
bool FileState::has_inode(uint64_t number) const {
  return static_cast<uint32_t>(status_.stx_ino) == static_cast<uint32_t>(number);
}

bool FileState::has_same_content(const FileState& other) const {
  return status_.stx_size == other.status_.stx_size && status_.stx_mtime == other.status_.stx_mtime;
}

bool FileState::is_same_file(const FileState& other) const {
  const bool is_same_mount = status_.stx_dev_major == other.status_.stx_dev_major &&
                             status_.stx_dev_minor == other.status_.stx_dev_minor;
  return has_inode(other.status_.stx_ino) && status_.stx_btime == other.status_.stx_btime &&
         (is_same_mount || has_same_content(other));
}

bool FileState::is_at_rest() const {
  return std::abs(std::time(nullptr) - status_.stx_ctime.tv_sec) > 2;
}

WriteGuard::WriteGuard(const std::string& path)
    : file_(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  if (!file_) sys::throw_if_shortage("cannot open", path);
}

WriteGuard::~WriteGuard() {
  if (is_taken_ && owner_.may_switch()) ::fcntl(file_.get(), F_SETLEASE, F_UNLCK);
}

WriteGuard::State WriteGuard::take() {
  if (is_taken_) return state();
  // A lease tells its taker of a writer by a signal. Until that is switched off, it must be one
  // that does not end the process.
  if (!file_ || ::fcntl(file_.get(), F_SETSIG, SIGURG) != 0) return State::off;
  if (::fcntl(file_.get(), F_SETLEASE, F_RDLCK) != 0) {
    return errno == EAGAIN ? State::writer_has_it : State::off;
  }
  ::fcntl(file_.get(), F_SETOWN, 0);
  is_taken_ = true;
  return State::held;
}

WriteGuard::State WriteGuard::state() const {
  if (!is_taken_) return State::off;
  return ::fcntl(file_.get(), F_GETLEASE) == F_UNLCK ? State::writer_waits : State::held;
}

}  // namespace perfhook::bpf::detail
