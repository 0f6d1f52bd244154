#pragma once

#include <atomic>
#include <cstdint>

namespace perfhook::detail {

inline constexpr uint64_t no_thread_token = ~uint64_t{0};

// The initial-exec model makes a look one load, which is also safe in a signal handler.
[[gnu::tls_model("initial-exec")]] inline thread_local uint64_t this_thread_token = no_thread_token;

/// Gives the calling thread a number that is not 0 and, unlike a tid or pthread_t, is never reused.
inline uint64_t claim_thread_token() {
  static std::atomic<uint64_t> last{0};
  if (this_thread_token == no_thread_token) this_thread_token = ++last;
  return this_thread_token;
}

}  // namespace perfhook::detail
