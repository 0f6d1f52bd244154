#include "programs/probed/probed.h"

// Only .symtab names it, and it lies between two functions that .dynsym names.
PROBED static long library_local(long i);

PROBED long library_function(long i) { return library_local(i) + 1; }

static long library_local(long i) { return i; }

// The program's own idea of this address may be a stub of its PLT.
static long own_library_function(long i) __attribute__((alias("library_function")));
void* library_function_address(void) { return (void*)own_library_function; }

#ifdef PROBED_SHARED
PROBED int versioned_function_1(void) { return 1; }
PROBED int versioned_function_2(void) { return 2; }
__asm__(".symver versioned_function_1, versioned_function@PROBED_1");
__asm__(".symver versioned_function_2, versioned_function@@PROBED_2");
#else
PROBED int versioned_function(void) { return 2; }
#endif
