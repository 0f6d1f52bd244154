#include "support/holdings.hpp"

#include <linux/bpf.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <filesystem>

#include "base/text.hpp"
#include "sys/fd.hpp"
#include "sys/file.hpp"

namespace perfhook::test {
namespace {

bool is_freed(const BpfObjectId& object) {
  bpf_attr request{};
  request.start_id = object.id;
  const sys::Fd found{
      static_cast<int>(syscall(SYS_bpf, object.lookup_command, &request, sizeof request))};
  return !found && errno == ENOENT;
}

}  // namespace

std::set<std::string> open_descriptors() {
  std::set<std::string> found;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    const std::string file = std::filesystem::read_symlink(entry);
    const bool is_this_listing = file.starts_with("/proc/") && file.ends_with("/fd");
    if (!is_this_listing) found.insert(entry.path().filename().string() + " -> " + file);
  }
  return found;
}

std::set<std::string> holdings() {
  std::set<std::string> found = open_descriptors();
  const std::string maps = sys::read_file("/proc/self/maps").value();
  for (const std::string_view line : detail::split(maps, '\n')) {
    const bool is_anonymous = line.find(" 00:00 0") != std::string_view::npos;
    if (!is_anonymous) found.emplace(line);
  }
  return found;
}

std::vector<BpfObjectId> bpf_objects_of(int pid) {
  std::vector<BpfObjectId> objects;
  for (const auto& entry : std::filesystem::directory_iterator(formatted("/proc/{}/fdinfo", pid))) {
    const std::string facts = sys::read_file(entry.path()).value_or("");
    for (const auto& [label, command] : {std::pair{"\nprog_id:", BPF_PROG_GET_FD_BY_ID},
                                         std::pair{"\nmap_id:", BPF_MAP_GET_FD_BY_ID},
                                         std::pair{"\nlink_id:", BPF_LINK_GET_FD_BY_ID}}) {
      const size_t line = facts.find(label);
      if (line == std::string::npos) continue;
      const auto id = std::stoul(facts.substr(facts.find(':', line) + 1));
      objects.push_back({command, static_cast<uint32_t>(id)});
    }
  }
  return objects;
}

testing::AssertionResult come_to_be_freed(const std::vector<BpfObjectId>& objects) {
  int patience = 6000;
  for (const BpfObjectId& object : objects) {
    while (!is_freed(object)) {
      if (--patience == 0) return testing::AssertionFailure() << "id " << object.id << " is left";
      usleep(10'000);
    }
  }
  return testing::AssertionSuccess();
}

}  // namespace perfhook::test
