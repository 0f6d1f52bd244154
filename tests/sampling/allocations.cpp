#include "sampling/allocations.hpp"

#include <cstdlib>
#include <new>

namespace {
thread_local size_t allocation_count = 0;
}

size_t perfhook::test::allocations_so_far() { return allocation_count; }

// A sanitizer replaces each of these forms, so all are needed to keep them in pairs.
[[gnu::noinline]] void* operator new(size_t size, const std::nothrow_t& /*tag*/) noexcept {
  ++allocation_count;
  return std::malloc(size);
}

[[gnu::noinline]] void* operator new(size_t size) {
  if (void* memory = operator new(size, std::nothrow)) return memory;
  throw std::bad_alloc{};
}

[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }

[[gnu::noinline]] void operator delete(void* memory, size_t /*size*/) noexcept {
  std::free(memory);
}
