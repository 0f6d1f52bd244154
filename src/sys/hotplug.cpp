#include "sys/hotplug.hpp"

#include <sys/stat.h>

#include "base/text.hpp"
#include "sys/failure.hpp"

namespace perfhook::sys {

// The kernel removes this folder when the CPU goes down, for suspend too, and makes it anew with a
// fresh inode number (topology_add_dev). Looking costs no descriptor and needs no privilege.
uint64_t cpu_incarnation(int cpu) {
  const std::string path = formatted("/sys/devices/system/cpu/cpu{}/topology", cpu);
  struct stat status {};
  if (::stat(path.c_str(), &status) == 0) return status.st_ino;
  throw_if_shortage("cannot look at", path);
  return 0;
}

}  // namespace perfhook::sys
