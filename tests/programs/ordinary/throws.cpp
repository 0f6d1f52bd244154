// Unwinds its stack in each way that C++ has: through its own functions, through libc's, from one
// thread to another, and as a thread exits or is cancelled.

#include <pthread.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <future>
#include <mutex>
#include <stdexcept>

namespace {

std::atomic<int> destroyed;

struct Guard {
  Guard() = default;
  Guard(const Guard&) = delete;
  Guard& operator=(const Guard&) = delete;
  ~Guard() { ++destroyed; }
};

}  // namespace

extern "C" [[gnu::noinline]] int ordinary_parse(int number) {
  const Guard guard;
  if (number % 4 == 0) throw std::runtime_error("a multiple of four");
  return number;
}

namespace {

template <class Call>
int throws(const Call& call) {
  try {
    call();
    return 0;
  } catch (const std::runtime_error&) {
    return 1;
  }
}

void sort_badly() {
  std::array numbers{3, 1, 2};
  std::qsort(numbers.data(), numbers.size(), sizeof(int),
             [](const void*, const void*) { return ordinary_parse(0); });
}

void* exit_early(void* /*unused*/) {
  const Guard guard;
  pthread_exit(nullptr);
}

void* wait_forever(void* /*unused*/) {
  const Guard guard;
  for (;;) pause();
}

}  // namespace

int main() {
  int caught = 0;
  for (int i = 0; i < 20; ++i) caught += throws([&] { ordinary_parse(i); });
  caught += throws(sort_badly);
  std::once_flag once;
  caught += throws([&] { std::call_once(once, ordinary_parse, 0); });
  caught += throws([] { std::async(std::launch::async, ordinary_parse, 0).get(); });

  for (const auto body : {exit_early, wait_forever}) {
    pthread_t thread{};
    if (pthread_create(&thread, nullptr, body, nullptr) != 0) return 1;
    if (body == wait_forever) pthread_cancel(thread);
    pthread_join(thread, nullptr);
  }
  std::printf("throws: caught %d, destroyed %d\n", caught, destroyed.load());
  return 3;
}
