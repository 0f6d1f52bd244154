#include <perfhook/error.hpp>
#include <perfhook/rate.hpp>

#include <limits>

#include "base/text.hpp"

namespace perfhook {

Rate::Rate(uint64_t value, bool is_frequency) : value_(value), is_frequency_(is_frequency) {
  if (value != 0 && value <= std::numeric_limits<int64_t>::max()) return;
  throw Error(ErrorKind::invalid_argument,
              formatted("a {} of {}{}", is_frequency ? "frequency" : "period", value,
                        value == 0 ? " would never overflow" : " is too large"),
              is_frequency ? "give the overflows per second, such as 99"
                           : "give the events between overflows, such as 1000000");
}

Rate Rate::period(uint64_t events) { return {events, false}; }

Rate Rate::frequency(uint64_t hertz) { return {hertz, true}; }

}  // namespace perfhook
