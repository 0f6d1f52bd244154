#include "sys/uprobe_definitions.hpp"

#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <map>
#include <set>

#include "base/text.hpp"
#include "sys/failure.hpp"
#include "sys/file.hpp"
#include "sys/perf.hpp"

namespace perfhook::sys {
namespace {

// A definition is called perfhook/uKEY_N.
constexpr std::string_view definition_prefix = "perfhook/u";

struct flock lock_at(uint64_t key) {
  return {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = static_cast<off_t>(key), .l_len = 1};
}

bool tell_tracefs(const Fd& list, const std::string& line) {
  return ::write(list.get(), line.data(), line.size()) == std::ssize(line);
}

std::string marker_path(uint64_t key) { return formatted("/dev/shm/perfhook-uprobes-{}", key); }

// The kernel refuses a probe whose semaphore differs from that of a live one at the same place.
// Closing events does not tell as much, since a task that is exiting may still hold one.
bool is_surely_unprobed(const Fd& marker) {
  const auto type = read_number("/sys/bus/event_source/devices/uprobe/type");
  const std::string path = formatted("/proc/self/fd/{}", marker.get());
  perf_event_attr attr{};
  attr.type = static_cast<uint32_t>(type.value_or(0));
  attr.config = uint64_t{2} << 32;
  attr.config1 = reinterpret_cast<uintptr_t>(path.c_str());
  attr.disabled = 1;
  return type && open_perf_event(attr, {.tid = 0});
}

template <class Step>
bool within_a_moment(const Step& succeeds) {
  for (unsigned milliseconds = 1; !succeeds(); milliseconds *= 4) {
    if (milliseconds > 500) return false;
    ::usleep(milliseconds * 1000);
  }
  return true;
}

}  // namespace

// O_TRUNC would delete everybody's definitions.
UprobeDefinitions::UprobeDefinitions()
    : list_(::openat(tracefs_.directory(), "uprobe_events", O_WRONLY | O_APPEND | O_CLOEXEC)) {
  if (!list_) throw failure(errno, "cannot open uprobe_events in tracefs");
  // A pid would not do: tracefs is the same in every pid namespace.
  if (::getrandom(&key_, sizeof key_, GRND_INSECURE) < 0)
    throw failure(errno, "cannot name a probe");
  key_ >>= 16;
  struct flock lock = lock_at(key_);
  if (::fcntl(list_.get(), F_OFD_SETLK, &lock) != 0) {
    throw failure(errno, "cannot lock uprobe_events in tracefs");
  }
  sweep();
}

UprobeDefinitions::~UprobeDefinitions() {
  if (!owner_.may_switch()) return;
  try {
    bool is_clean = !marker_ || within_a_moment([&] { return is_surely_unprobed(marker_); });
    for (const std::string& name : names_) {
      const auto is_gone = [&] { return tell_tracefs(list_, "-:" + name) || errno == ENOENT; };
      is_clean = is_clean && within_a_moment(is_gone);
    }
    if (is_clean && marker_) ::unlink(marker_path(key_).c_str());
  } catch (const std::exception&) {
    // The next sweep gets them.
  }
  struct flock lock = lock_at(key_);
  lock.l_type = F_UNLCK;
  ::fcntl(list_.get(), F_OFD_SETLK, &lock);
}

void UprobeDefinitions::sweep() const {
  const std::string listed = read_file("uprobe_events", tracefs_.directory()).value_or("");
  // The names of each maker's definitions, each as often as it has places.
  std::map<uint64_t, std::multiset<std::string_view>> by_key;
  for (const std::string_view line : detail::split(listed, '\n')) {
    const std::string_view head = line.substr(0, line.find(' '));
    const std::string_view name = head.substr(std::min<size_t>(2, head.size()));
    if (!name.starts_with(definition_prefix)) continue;
    const std::string_view rest = name.substr(definition_prefix.size());
    const auto key = detail::parse_number<uint64_t>(rest.substr(0, rest.find('_')));
    if (key) by_key[*key].insert(name);
  }
  for (const auto& [key, places] : by_key) {
    struct flock lock = lock_at(key);
    if (::fcntl(list_.get(), F_OFD_GETLK, &lock) != 0 || lock.l_type != F_UNLCK) continue;
    const std::set<std::string_view> names{places.begin(), places.end()};
    const Fd marker{::open(marker_path(key).c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC)};
    struct stat status {};
    const bool has_marker = ::fstat(marker.get(), &status) == 0 && status.st_uid == ::geteuid();
    if (names.size() != places.size() && !(has_marker && is_surely_unprobed(marker))) continue;
    bool is_clean = true;
    for (const std::string_view name : names)
      is_clean &= tell_tracefs(list_, formatted("-:{}", name));
    if (is_clean && has_marker) ::unlink(marker_path(key).c_str());
  }
}

bool UprobeDefinitions::can_group() {
  if (marker_) return true;
  const std::string path = marker_path(key_);
  marker_ = Fd{::open(path.c_str(), O_RDONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0)};
  if (!marker_) throw_if_shortage("cannot create", path);
  // A sweep finds a marker by its maker's definitions.
  if (marker_) define(formatted("/proc/self/fd/{}", marker_.get()), std::vector<Place>(1), false);
  return static_cast<bool>(marker_);
}

uint64_t UprobeDefinitions::define(const std::string& path, std::span<const Place> places,
                                   bool on_return) {
  const std::string name =
      names_.emplace_back(formatted("{}{}_{}", definition_prefix, key_, names_.size()));
  const auto add = [&](const std::string& file, Place place) {
    const std::string semaphore = place.semaphore != 0 ? formatted("({})", place.semaphore) : "";
    if (!tell_tracefs(list_, formatted("{}{} {}:{}{}", on_return ? "r:" : "p:", name, file,
                                       place.offset, semaphore))) {
      throw failure(errno, "cannot define a probe in tracefs");
    }
  };
  if (places.size() > 1) add(formatted("/proc/self/fd/{}", marker_.get()), {});
  for (const Place& place : places) add(path, place);
  const auto id = read_number(formatted("events/{}/id", name), tracefs_.directory());
  if (!id) throw failure(errno, "cannot read the id of a probe in tracefs");
  return static_cast<uint64_t>(*id);
}

bool UprobeDefinitions::disturbs_ftrace() const {
  const auto text = [&](const char* file) { return read_file(file, tracefs_.directory()); };
  return !text("set_event").value_or("").empty() ||
         !text("current_tracer").value_or("nop").starts_with("nop");
}

}  // namespace perfhook::sys
