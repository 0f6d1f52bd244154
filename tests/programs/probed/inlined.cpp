// Two levels of inlining, on lines that tests know.

#include "programs/probed/probed.h"

namespace app {

extern volatile long inlined_sink;
volatile long inlined_sink = 0;

__attribute__((always_inline)) inline void innermost(long i) {
#line 100
  inlined_sink = i;
}

__attribute__((always_inline)) inline void middle(long i) {
#line 200
  innermost(i);
}

}  // namespace app

extern "C" PROBED void inlining_function(long i) {
#line 300
  app::middle(i);
}
