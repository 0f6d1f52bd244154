// Uses the functions of libc that act on who has called them.

#include <dlfcn.h>
#include <execinfo.h>
#include <stdio.h>

int main(void) {
  int found = 0;
  for (int round = 0; round < 3; ++round) {
    void* plugin = dlopen("libordinary_plugin.so", RTLD_NOW);
    if (!plugin) return 1;
    int (*finds_next)(void) = NULL;
    *(void**)&finds_next = dlsym(plugin, "finds_next");
    found += finds_next();
    dlclose(plugin);
  }
  void* frames[16];
  printf("loads: found %d, and main has %d callers\n", found, backtrace(frames, 16) - 1);
  return 0;
}
