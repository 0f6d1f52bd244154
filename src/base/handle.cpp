#include "base/handle.hpp"

#include <perfhook/error.hpp>

#include "base/text.hpp"

namespace perfhook::detail {

void refuse_moved_from(std::string_view type) {
  throw Error(ErrorKind::invalid_argument, formatted("this {} has been moved from", type),
              "use the one that it was moved to");
}

}  // namespace perfhook::detail
