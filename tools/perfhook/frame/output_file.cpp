#include "frame/output_file.hpp"

#include <perfhook/error.hpp>

#include <fcntl.h>
#include <linux/magic.h>
#include <poll.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <array>
#include <climits>
#include <csignal>
#include <cstring>

#include "report/text.hpp"

namespace perfhook::cli {
namespace {

Error open_failure(const std::string& name, int errnum) {
  const std::string message = "cannot write to " + name + ": " + std::strerror(errnum);
  if (errnum == EACCES || errnum == EPERM || errnum == EROFS) {
    return {ErrorKind::not_permitted, message,
            "both the file and its folder must be writable; or redirect standard output", errnum};
  }
  const bool is_bad_path = errnum == ENOENT || errnum == ENOTDIR || errnum == EISDIR ||
                           errnum == ELOOP || errnum == ENAMETOOLONG || errnum == ENXIO;
  return {is_bad_path ? ErrorKind::invalid_argument : ErrorKind::failed, message,
          "name a file in a folder that exists and has room", errnum};
}

Error write_failure(const std::string& name, int errnum) {
  return {ErrorKind::failed, "cannot write the report to " + name + ": " + std::strerror(errnum),
          errnum == EPIPE
              ? "its reader has gone; let it read to the end, or write to a file"
              : "check that it is writable and has room, or choose another with --output",
          errnum};
}

// Holds signals back from this thread for a while.
class SignalBlock {
 public:
  explicit SignalBlock(std::initializer_list<int> numbers) {
    sigemptyset(&blocked_);
    for (const int number : numbers) sigaddset(&blocked_, number);
    pthread_sigmask(SIG_BLOCK, &blocked_, &before_);
  }
  SignalBlock(const SignalBlock&) = delete;
  SignalBlock& operator=(const SignalBlock&) = delete;
  ~SignalBlock() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

  void discard_pending() const {
    const timespec at_once{};
    while (sigtimedwait(&blocked_, nullptr, &at_once) > 0) continue;
  }

 private:
  sigset_t blocked_{};
  sigset_t before_{};
};

// A closed pipe and a file size limit kill the writer by default. Blocking their signals, unlike
// ignoring them, leaves nothing for a launched command to inherit.
void write_whole(int fd, std::string_view bytes, const std::string& name) {
  const SignalBlock fatal_signals{SIGPIPE, SIGXFSZ};
  while (!bytes.empty()) {
    const ssize_t written = write(fd, bytes.data(), bytes.size());
    const int errnum = errno;
    if (written >= 0) {
      bytes.remove_prefix(static_cast<size_t>(written));
    } else if (errnum == EAGAIN) {
      pollfd writable{fd, POLLOUT, 0};
      poll(&writable, 1, -1);
    } else if (errnum != EINTR) {
      fatal_signals.discard_pending();
      throw write_failure(name, errnum);
    }
  }
}

// With its closing slash.
std::string folder_of(const std::string& path) {
  const size_t slash = path.rfind('/');
  return slash == std::string::npos ? "./" : path.substr(0, slash + 1);
}

// The last link may dangle. Empty for /dev/fd/N and the like, which name an open file, not a path.
std::string follow_symlinks(std::string path) {
  constexpr int most_links = 40;
  for (int links = 0; links < most_links; ++links) {
    std::array<char, PATH_MAX> target{};
    if (readlink(path.c_str(), target.data(), target.size() - 1) < 0) break;
    struct statfs system {};
    if (statfs(folder_of(path).c_str(), &system) == 0 && system.f_type == PROC_SUPER_MAGIC) {
      return {};
    }
    path = (target[0] == '/' ? "" : folder_of(path)) + target.data();
  }
  return path;
}

bool is_open_as(int fd, const struct stat& file) {
  struct stat open_file {};
  return fstat(fd, &open_file) == 0 && open_file.st_dev == file.st_dev &&
         open_file.st_ino == file.st_ino;
}

// A new file beside another, removed with this object unless it has been renamed.
struct Draft {
  Draft(const std::string& beside, const std::string& name)
      : path(folder_of(beside) + ".perfhook-XXXXXX"), fd(mkostemp(path.data(), O_CLOEXEC)) {
    if (!fd) throw open_failure(name, errno);
  }
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft() {
    if (fd) unlink(path.c_str());
  }

  std::string path;
  sys::Fd fd;
};

// Ownership is kept where the caller may give files away; modes where the file system has them.
void take_attributes(int fd, const std::string& from) {
  struct stat old {};
  if (stat(from.c_str(), &old) == 0) {
    if (fchown(fd, old.st_uid, old.st_gid) != 0) old.st_mode &= ACCESSPERMS;
  } else {
    const mode_t mask = umask(0);
    umask(mask);
    old.st_mode = DEFFILEMODE & ~mask;
  }
  fchmod(fd, old.st_mode & ALLPERMS);
}

}  // namespace

OutputFile::OutputFile(const std::optional<std::string>& path) {
  const bool is_named = path && *path != "-";
  name_ = is_named ? quote(*path) : "standard output";
  // stat() goes first because it obeys fs.protected_symlinks, which readlink() does not.
  struct stat file {};
  const bool exists = is_named && stat(path->c_str(), &file) == 0;
  if (is_named && !exists && errno != ENOENT) throw open_failure(name_, errno);

  is_standard_output_ = !is_named || (exists && is_open_as(STDOUT_FILENO, file));
  if (is_standard_output_ || (exists && is_open_as(STDERR_FILENO, file))) {
    fd_ = sys::Fd{fcntl(is_standard_output_ ? STDOUT_FILENO : STDERR_FILENO, F_DUPFD_CLOEXEC,
                        STDERR_FILENO + 1)};
    if (!fd_) throw open_failure(name_, errno);
    return;
  }
  if (!exists || S_ISREG(file.st_mode)) replaced_ = follow_symlinks(*path);
  if (replaced_.empty()) {
    fd_ = sys::Fd{open(path->c_str(), O_WRONLY | O_APPEND | O_NOCTTY | O_CLOEXEC)};
    if (!fd_) throw open_failure(name_, errno);
    return;
  }
  if (exists && faccessat(AT_FDCWD, path->c_str(), W_OK, AT_EACCESS) != 0) {
    throw open_failure(name_, errno);
  }
  // The real draft is made only when there is a report, so that a killed run leaves no litter.
  const Draft trial{replaced_, name_};
}

void OutputFile::write(std::string_view bytes) {
  has_failed_ = true;
  if (fd_) {
    write_whole(fd_.get(), bytes, name_);
  } else {
    replace(bytes);
  }
  has_failed_ = false;
}

void OutputFile::replace(std::string_view bytes) {
  const SignalBlock until_no_draft_is_left{SIGINT, SIGTERM, SIGHUP};
  Draft draft{replaced_, name_};
  take_attributes(draft.fd.get(), replaced_);
  write_whole(draft.fd.get(), bytes, name_);
  // Network file systems report a full disk at close, and do so for a duplicate too.
  const int duplicate = fcntl(draft.fd.get(), F_DUPFD_CLOEXEC, 0);
  if ((duplicate >= 0 && close(duplicate) != 0) ||
      rename(draft.path.c_str(), replaced_.c_str()) != 0) {
    throw write_failure(name_, errno);
  }
  fd_ = std::move(draft.fd);
}

}  // namespace perfhook::cli
