// With fmt's code here, no program that uses perfhook needs that library to link or to run.
#define FMT_HEADER_ONLY
#include "base/text.hpp"

std::string perfhook::detail::vformatted(fmt::string_view text, fmt::format_args values) {
  return fmt::vformat(text, values);
}
