#include "event/vendor.hpp"

#if __has_include(<perfmon/pfmlib_perf_event.h>)

#include <perfhook/error.hpp>

#include <dlfcn.h>
#include <linux/perf_event.h>
#include <perfmon/pfmlib.h>

#include <mutex>

#include "base/text.hpp"

namespace perfhook::detail {
namespace {

// pfm_perf_encode_arg_t, whose own header redefines everything in <linux/perf_event.h>.
struct PfmRequest {
  perf_event_attr* attr = nullptr;
  char** full_name = nullptr;
  size_t size = sizeof(PfmRequest);
  int event = 0;
  int cpu = 0;
  int flags = 0;
  int padding = 0;
};

class Libpfm {
 public:
  /// Null if it is not installed. It stays loaded, as it cannot be initialised twice.
  static Libpfm* instance() {
    static Libpfm library;
    return library.ready_ ? &library : nullptr;
  }

  std::vector<VendorEvent> events() {
    const std::lock_guard lock{mutex_};
    std::vector<VendorEvent> found;
    // A newer library has more PMUs than the header that this was built with.
    for (int id = 0; id < 2 * PFM_PMU_MAX; ++id) {
      const auto pmu = vendor_pmu(id);
      if (!pmu) continue;
      for (int event = pmu->first_event; event != -1; event = next_event_(event)) {
        add_variants(*pmu, event, found);
      }
    }
    return found;
  }

  /// libpfm4's reason, unless it filled `attr` or knows no such event.
  std::optional<std::string> encode(const std::string& name, std::optional<perf_event_attr>& out) {
    const std::lock_guard lock{mutex_};
    const size_t prefix = name.find("::");
    const size_t start = prefix == std::string::npos ? 0 : prefix + 2;
    const std::string event = name.substr(0, name.find_first_of(":.", start));
    pfm_event_info_t info{.size = sizeof(pfm_event_info_t)};
    if (event_info_(find_event_(event.c_str()), PFM_OS_NONE, &info) != PFM_SUCCESS ||
        !vendor_pmu(info.pmu)) {
      return std::nullopt;
    }
    perf_event_attr attr{};
    PfmRequest request{&attr};
    const int status =
        encode_(name.c_str(), PFM_PLM0 | PFM_PLM3 | PFM_PLMH, PFM_OS_PERF_EVENT, &request);
    if (status != PFM_SUCCESS) return reason_(status);
    out = attr;
    return std::nullopt;
  }

 private:
  Libpfm() : handle_(::dlopen("libpfm.so.4", RTLD_LAZY | RTLD_LOCAL)) {
    decltype(&pfm_initialize) initialize = nullptr;
    ready_ = handle_ != nullptr && bind(initialize, "pfm_initialize") &&
             bind(pmu_info_, "pfm_get_pmu_info") && bind(event_info_, "pfm_get_event_info") &&
             bind(attribute_info_, "pfm_get_event_attr_info") &&
             bind(next_event_, "pfm_get_event_next") && bind(find_event_, "pfm_find_event") &&
             bind(encode_, "pfm_get_os_event_encoding") && bind(reason_, "pfm_strerror") &&
             initialize() == PFM_SUCCESS;
  }

  template <class Function>
  bool bind(Function& function, const char* symbol) {
    function = reinterpret_cast<Function>(::dlsym(handle_, symbol));
    return function != nullptr;
  }

  // Leaves out libpfm4's copies of the generic events and tracepoints.
  [[nodiscard]] std::optional<pfm_pmu_info_t> vendor_pmu(int id) const {
    pfm_pmu_info_t pmu{.size = sizeof(pfm_pmu_info_t)};
    if (pmu_info_(static_cast<pfm_pmu_t>(id), &pmu) != PFM_SUCCESS || pmu.is_present == 0 ||
        pmu.type == PFM_PMU_TYPE_OS_GENERIC) {
      return std::nullopt;
    }
    return pmu;
  }

  void add_variants(const pfm_pmu_info_t& pmu, int event, std::vector<VendorEvent>& found) const {
    pfm_event_info_t info{.size = sizeof(pfm_event_info_t)};
    if (event_info_(event, PFM_OS_NONE, &info) != PFM_SUCCESS) return;
    const bool is_core = pmu.type == PFM_PMU_TYPE_CORE;
    const bool is_first = find_event_(info.name) == event;
    const std::string name = is_first ? info.name : formatted("{}::{}", pmu.name, info.name);
    const auto text = [](const char* maybe) { return maybe != nullptr ? maybe : ""; };
    const size_t before = found.size();
    for (int i = 0; i < info.nattrs; ++i) {
      pfm_event_attr_info_t mask{.size = sizeof(pfm_event_attr_info_t)};
      if (attribute_info_(event, i, PFM_OS_NONE, &mask) == PFM_SUCCESS &&
          mask.type == PFM_ATTR_UMASK) {
        found.push_back({formatted("{}.{}", name, mask.name), text(mask.desc), is_core});
      }
    }
    if (found.size() == before) found.push_back({name, text(info.desc), is_core});
  }

  void* handle_;
  bool ready_ = false;
  std::mutex mutex_;
  decltype(&pfm_get_pmu_info) pmu_info_ = nullptr;
  decltype(&pfm_get_event_info) event_info_ = nullptr;
  decltype(&pfm_get_event_attr_info) attribute_info_ = nullptr;
  decltype(&pfm_get_event_next) next_event_ = nullptr;
  decltype(&pfm_find_event) find_event_ = nullptr;
  decltype(&pfm_get_os_event_encoding) encode_ = nullptr;
  decltype(&pfm_strerror) reason_ = nullptr;
};

}  // namespace

bool has_vendor_library() { return Libpfm::instance() != nullptr; }

std::vector<VendorEvent> vendor_events() {
  return has_vendor_library() ? Libpfm::instance()->events() : std::vector<VendorEvent>{};
}

std::optional<Encoding> encode_vendor(std::string_view name) {
  if (!has_vendor_library()) return std::nullopt;
  std::optional<perf_event_attr> attr;
  if (const auto reason = Libpfm::instance()->encode(std::string(name), attr)) {
    std::vector<std::string> known;
    for (VendorEvent& event : vendor_events()) known.push_back(std::move(event.name));
    throw Error(ErrorKind::invalid_argument,
                formatted("libpfm4 refuses {}: {}", quote(name), *reason),
                suggest(name, known, "write EVENT.UMASK, then attributes such as :c=1"));
  }
  if (!attr) return std::nullopt;
  if (attr->exclude_user != 0 || attr->exclude_kernel != 0 || attr->exclude_host != 0) {
    throw Error(ErrorKind::invalid_argument, quote(name) + " sets a mode among its attributes",
                "put modifiers last, as in EVENT.UMASK:c=1:u");
  }
  return Encoding{.type = attr->type,
                  .config = attr->config,
                  .config1 = attr->config1,
                  .config2 = attr->config2};
}

}  // namespace perfhook::detail

#else

namespace perfhook::detail {

bool has_vendor_library() { return false; }

std::vector<VendorEvent> vendor_events() { return {}; }

std::optional<Encoding> encode_vendor(std::string_view /*name*/) { return std::nullopt; }

}  // namespace perfhook::detail

#endif
