#include <perfhook/cpu_set.hpp>
#include <perfhook/error.hpp>

#include <cerrno>

#include "base/text.hpp"
#include "sys/file.hpp"

namespace perfhook {
namespace {

CpuSet read_cpu_list(const char* name) {
  const std::string path = formatted("/sys/devices/system/cpu/{}", name);
  const auto list = sys::read_file(path);
  if (!list) {
    throw Error(ErrorKind::not_supported, "cannot read " + path, "mount sysfs on /sys", errno);
  }
  return CpuSet::parse(*list);
}

}  // namespace

CpuSet CpuSet::online() { return read_cpu_list("online"); }

CpuSet CpuSet::possible() {
  static const CpuSet fixed_at_boot = read_cpu_list("possible");
  return fixed_at_boot;
}

}  // namespace perfhook
