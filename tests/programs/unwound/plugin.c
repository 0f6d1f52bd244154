__attribute__((noinline)) static int plugin_inner(void (*callback)(void)) {
  volatile char frame[200];
  frame[0] = 1;
  callback();
  return frame[0];
}

int plugin_outer(void (*callback)(void)) { return plugin_inner(callback) + 1; }
