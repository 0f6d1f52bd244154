// Calls each of the 100 functions few_NN and the 1,000 functions many_NNN once.

// clang-format off
#define TEN(apply, name) \
  apply(name##0) apply(name##1) apply(name##2) apply(name##3) apply(name##4) \
  apply(name##5) apply(name##6) apply(name##7) apply(name##8) apply(name##9)
#define HUNDRED(apply, name) \
  TEN(apply, name##0) TEN(apply, name##1) TEN(apply, name##2) TEN(apply, name##3) \
  TEN(apply, name##4) TEN(apply, name##5) TEN(apply, name##6) TEN(apply, name##7) \
  TEN(apply, name##8) TEN(apply, name##9)
#define ALL(apply) \
  HUNDRED(apply, few_) HUNDRED(apply, many_0) HUNDRED(apply, many_1) HUNDRED(apply, many_2) \
  HUNDRED(apply, many_3) HUNDRED(apply, many_4) HUNDRED(apply, many_5) HUNDRED(apply, many_6) \
  HUNDRED(apply, many_7) HUNDRED(apply, many_8) HUNDRED(apply, many_9)
// clang-format on

static volatile int calls;

#define DEFINE(name) \
  __attribute__((noinline)) void name(void) { ++calls; }
#define ADDRESS(name) name,

ALL(DEFINE)

int main(void) {
  static void (*const volatile functions[])(void) = {ALL(ADDRESS)};
  for (unsigned i = 0; i < sizeof functions / sizeof *functions; ++i) functions[i]();
  return 0;
}
