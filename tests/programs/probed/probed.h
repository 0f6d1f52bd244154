#pragma once

// Keeps a function whole, called at every call, and apart from any that looks the same.
#if defined(__clang__)
#define PROBED __attribute__((noinline, optnone, used))
#else
#define PROBED __attribute__((noipa, used))
#endif

#ifdef __cplusplus
extern "C" {
#endif

long library_function(long i);
void* library_function_address(void);
int versioned_function(void);
void fire_ticks(long i);

#ifdef __cplusplus
}
#endif
