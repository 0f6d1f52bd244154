#include "sys/hotplug.hpp"

#include <sys/stat.h>

#include "base/text.hpp"

namespace perfhook::sys {

// The kernel removes this folder when the CPU goes down, for suspend too, and makes it anew with a
// fresh inode number (topology_add_dev). Looking costs no descriptor and needs no privilege.
uint64_t cpu_incarnation(int cpu) {
  const std::string path = detail::concat("/sys/devices/system/cpu/cpu", cpu, "/topology");
  struct stat status {};
  return ::stat(path.c_str(), &status) == 0 ? status.st_ino : 0;
}

}  // namespace perfhook::sys
