#include "event/pmu.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/text.hpp"
#include "sys/file.hpp"

namespace perfhook::detail {
namespace {

std::optional<CpuSet> read_pmu_cpus(const std::string& path) {
  const auto list = sys::read_file(path);
  return list ? std::optional{CpuSet::parse(*list)} : std::nullopt;
}

bool may_be_core_pmu(std::string_view name) {
  constexpr std::array<std::string_view, 6> built_in{"breakpoint", "kprobe",     "msr",
                                                     "software",   "tracepoint", "uprobe"};
  return !name.starts_with("uncore_") &&
         std::find(built_in.begin(), built_in.end(), name) == built_in.end();
}

}  // namespace

PmuTree::PmuTree(std::string_view sysfs) : devices_(concat(sysfs, "/bus/event_source/devices/")) {}

std::vector<std::string> PmuTree::names() const {
  return sys::list_directory(devices_).value_or(std::vector<std::string>{});
}

std::optional<Pmu> PmuTree::find(std::string_view name) const {
  if (!sys::is_file_name(name)) return std::nullopt;
  Pmu pmu{.name = std::string(name), .folder = concat(devices_, name, '/')};
  const auto type = sys::read_number(pmu.folder + "type");
  if (!type) return std::nullopt;
  pmu.type = static_cast<uint32_t>(*type);
  pmu.cpus = read_pmu_cpus(pmu.folder + "cpus");
  pmu.is_core = pmu.cpus || name == "cpu";
  if (!pmu.is_core) pmu.cpus = read_pmu_cpus(pmu.folder + "cpumask");
  return pmu;
}

std::vector<Pmu> PmuTree::hybrid_cores() const {
  // x86 has this name only where all cores are alike, so one call settles the usual case.
  if (::access((devices_ + "cpu").c_str(), F_OK) == 0) return {};
  std::vector<std::string> candidates = names();
  std::erase_if(candidates, [&](const std::string& name) {
    return !may_be_core_pmu(name) || ::access((devices_ + name + "/cpus").c_str(), F_OK) != 0;
  });
  if (candidates.size() < 2) return {};
  std::vector<Pmu> cores;
  for (const std::string& name : candidates) {
    if (auto pmu = find(name)) cores.push_back(std::move(*pmu));
  }
  std::sort(cores.begin(), cores.end(), [](const Pmu& a, const Pmu& b) { return a.type < b.type; });
  return cores;
}

}  // namespace perfhook::detail
