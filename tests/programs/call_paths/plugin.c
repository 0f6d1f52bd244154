// Built twice, with nothing changed but the name of the function that does the work.

__attribute__((noinline)) static void force_frame(void) { __asm__ volatile(""); }

__attribute__((noinline)) static void WORKER(volatile char* pages, long page_bytes) {
  force_frame();
  for (long page = 0; page < 100; ++page) pages[page * page_bytes] = 1;
}

void plugin_entry(volatile char* pages, long page_bytes) { WORKER(pages, page_bytes); }
