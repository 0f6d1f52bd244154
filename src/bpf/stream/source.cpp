#include "bpf/stream/source.hpp"

#include <perfhook/error.hpp>

#include "base/text.hpp"

namespace perfhook::bpf::detail {

using perfhook::detail::quote;

size_t StreamSource::poll(std::chrono::milliseconds timeout, const RawStream::Callback& callback) {
  refuse_inside_callback();
  struct Polling {
    bool& flag;
    ~Polling() { flag = false; }
  } const scope{polling_};
  polling_ = true;
  return poller_.wait_and_drain(timeout, [&] { return drain(callback); });
}

void StreamSource::refresh() {
  refuse_inside_callback();
  follow_cpus();
}

void StreamSource::refuse_inside_callback() const {
  if (!polling_) return;
  throw Error(ErrorKind::invalid_argument,
              formatted("cannot poll or refresh {} from its own callback", quote(map_.info().name)),
              "do that after poll() has returned");
}

void StreamSource::reject_size(size_t size, size_t most_padding) const {
  throw Error(ErrorKind::invalid_argument,
              formatted("map {} gave a record of {} bytes{}, but the C++ type has {}",
                        quote(map_.info().name), size, most_padding > 0 ? " with its padding" : "",
                        record_size_.value_or(0)),
              "declare the struct in one header for both sides, or read records of several sizes "
              "through RawStream");
}

}  // namespace perfhook::bpf::detail
