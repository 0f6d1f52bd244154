#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "event/event_spec.hpp"

// The events in CPU vendors' manuals, through libpfm4. It is loaded at the first call, as linking
// it would slow every start; without it there are no such events.
namespace perfhook::detail {

struct VendorEvent {
  std::string name;  ///< "INST_RETIRED.ANY_P", after "PMU::" if an earlier PMU has that name.
  std::string description;
  bool is_core = true;
};

bool has_vendor_library();

/// Those of this machine's CPU.
std::vector<VendorEvent> vendor_events();

/// Empty if libpfm4 knows no such event. Throws if it does but refuses the rest of `name`.
std::optional<Encoding> encode_vendor(std::string_view name);

}  // namespace perfhook::detail
