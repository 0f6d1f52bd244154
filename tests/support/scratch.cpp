#include "support/scratch.hpp"

#include <unistd.h>

#include <cstdlib>
#include <filesystem>

#include "base/text.hpp"
#include "support/feature.hpp"
#include "sys/failure.hpp"
#include "sys/fd.hpp"
#include "sys/file.hpp"

namespace perfhook::test {
namespace {

std::string make_folder_in(const std::string& parent) {
  std::string path = parent + "/perfhook-test-XXXXXX";
  if (mkdtemp(path.data()) == nullptr) throw sys::failure(errno, "cannot make " + path);
  std::filesystem::permissions(path, std::filesystem::perms{0755});
  return path;
}

bool try_write(const std::string& path, std::string_view content) {
  const sys::Fd fd{open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644)};
  return fd && write(fd.get(), content.data(), content.size()) == std::ssize(content);
}

// The kernel takes a new cap only while it may also lower it, which tests/guest/in-guest forbids.
bool try_setting(const std::string& path, std::string_view value) {
  if (!path.ends_with("/perf_event_max_sample_rate")) return try_write(path, value);
  const std::string share = "/proc/sys/kernel/perf_cpu_time_max_percent";
  const std::string original = sys::read_file(share).value();
  return try_write(share, "25") && try_write(path, value) && try_write(share, original);
}

}  // namespace

void write_file(const std::string& path, std::string_view content) {
  if (!try_write(path, content)) throw sys::failure(errno, "cannot write " + path);
}

ScratchFolder::ScratchFolder() : path_(make_folder_in(std::filesystem::temp_directory_path())) {}

ScratchFolder::~ScratchFolder() {
  std::error_code error;
  std::filesystem::remove_all(path_, error);
  EXPECT_FALSE(error) << "cannot remove " << path_;
}

std::string ScratchFolder::operator/(std::string_view name) const {
  return formatted("{}/{}", path_, name);
}

std::string ScratchFolder::write(std::string_view name, std::string_view content) const {
  std::string path = *this / name;
  std::filesystem::create_directories(std::filesystem::path(path).parent_path());
  write_file(path, content);
  return path;
}

ScratchCgroup::ScratchCgroup(std::string parent) {
  if (parent.empty()) {
    const bool hybrid = std::filesystem::exists("/sys/fs/cgroup/unified/cgroup.procs");
    parent = hybrid ? "/sys/fs/cgroup/unified" : "/sys/fs/cgroup";
  }
  path_ = make_folder_in(parent);
}

ScratchCgroup::~ScratchCgroup() {
  // A killed task leaves its cgroup a moment after its parent has reaped it.
  for (int tries = 0; tries < 500 && rmdir(path_.c_str()) != 0 && errno == EBUSY; ++tries) {
    usleep(10'000);
  }
}

void ScratchCgroup::add(int pid) const { write_file(path_ + "/cgroup.procs", std::to_string(pid)); }

GuestSetting::GuestSetting(std::string path, std::string_view value)
    : path_(std::move(path)), original_(sys::read_file(path_).value()) {
  if (!has_feature("guest")) throw std::logic_error("only a guest may change " + path_);
  if (!try_setting(path_, value)) throw sys::failure(errno, "cannot write " + path_);
}

GuestSetting::~GuestSetting() { EXPECT_TRUE(try_setting(path_, original_)) << path_; }

}  // namespace perfhook::test
