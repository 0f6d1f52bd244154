#define _GNU_SOURCE  // NOLINT(*-reserved-identifier, cert-dcl*)
#include <dlfcn.h>
#include <stddef.h>

// Whether libc follows this library, which dlsym() tells from the return address.
int finds_next(void) { return dlsym(RTLD_NEXT, "getppid") != NULL; }
