#include <perfhook/event_list.hpp>

#include <set>

#include "base/handle.hpp"
#include "base/text.hpp"
#include "event/generic.hpp"
#include "event/pmu_event.hpp"
#include "event/vendor.hpp"
#include "sys/file.hpp"

namespace perfhook {

std::vector<ListedEvent> list_events() {
  std::vector<ListedEvent> listed;
  for (const detail::GenericEvent& event : detail::generic_events()) {
    listed.push_back(
        detail::Access::make<ListedEvent>(event.name, event.kind, std::string(event.alias)));
  }
  std::set<std::string> seen;
  for (const detail::Pmu& pmu : detail::PmuTree{}.all()) {
    // The boxes of a family are summed, so they are listed once.
    const std::string owner{pmu.is_core ? std::string_view{pmu.name}
                                        : detail::pmu_family(pmu.name)};
    for (const std::string& event : detail::named_events(pmu)) {
      const std::string name = formatted("{}/{}/", owner, event);
      if (!seen.insert(name).second) continue;
      const std::string terms = sys::read_file(pmu.folder + "events/" + event).value_or("");
      listed.push_back(detail::Access::make<ListedEvent>(name, detail::blank_event_of(pmu).kind, "",
                                                         std::string(detail::trim(terms))));
    }
  }
  return listed;
}

std::vector<ListedEvent> list_vendor_events() {
  std::vector<ListedEvent> listed;
  for (detail::VendorEvent& event : detail::vendor_events()) {
    listed.push_back(detail::Access::make<ListedEvent>(
        std::move(event.name), event.is_core ? EventKind::raw : EventKind::pmu, "",
        std::move(event.description)));
  }
  return listed;
}

}  // namespace perfhook
