#include "gzip.hpp"

#define ZLIB_CONST
#include <zlib.h>

#include <memory>

namespace perfhook::serve {

std::optional<std::string> gzip(std::string_view plain) {
  constexpr int window_with_gzip_header = 15 + 16;
  constexpr size_t most_for_one_call = 1 << 30;
  z_stream stream{};
  if (plain.size() > most_for_one_call ||
      deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, window_with_gzip_header, 8,
                   Z_DEFAULT_STRATEGY) != Z_OK) {
    return std::nullopt;
  }
  const std::unique_ptr<z_stream, int (*)(z_stream*)> release{&stream, deflateEnd};
  std::string packed(deflateBound(&stream, plain.size()), '\0');
  stream.next_in = reinterpret_cast<const Bytef*>(plain.data());
  stream.avail_in = static_cast<uInt>(plain.size());
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = static_cast<uInt>(packed.size());
  if (deflate(&stream, Z_FINISH) != Z_STREAM_END) return std::nullopt;
  return packed.substr(0, stream.total_out);
}

}  // namespace perfhook::serve
