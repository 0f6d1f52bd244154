// Puts a copy of the page of moved_function() in its place, as programs do for huge pages. It then
// prints a line, waits for its input to end, and calls the function.

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "programs/probed/probed.h"

enum { PAGE = 4096 };

__attribute__((aligned(PAGE))) PROBED int moved_function(void) { return 0; }

__attribute__((aligned(PAGE))) int main(void) {
  static char saved[PAGE];
  char* volatile page = (char*)moved_function;
  memcpy(saved, page, PAGE);
  if (mmap(page, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) !=
      page) {
    return 1;
  }
  memcpy(page, saved, PAGE);
  mprotect(page, PAGE, PROT_READ | PROT_EXEC);
  __builtin___clear_cache(page, page + PAGE);
  puts("moved");
  fflush(stdout);
  getchar();
  return moved_function();
}
