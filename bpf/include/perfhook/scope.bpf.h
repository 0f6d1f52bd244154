// A handler that can test its target itself, which saves the call from a gate on each hit.
//
//     PERFHOOK_SCOPED("tracepoint", on_hit, struct record* context) {
//       perfhook_add(hits, &context->id, 1);
//     }
//
// Attach it like any other. ObjectSpec::prepare_for() says when the gate is left out.
#pragma once

#include <perfhook/detail/scope_test.bpf.h>

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names and declarations

const volatile __u32 scope__perfhook_checks = 0;

// A 0 from a tracepoint's program would hide the hit from other perf users. Other kinds of program
// should give 0. Only the sections "tp", "tp/...", "tracepoint..." and "tp_btf/..." begin with a t.
static __always_inline int perfhook_verdict_for(const char* section) {
  if (*section == '?') ++section;
  return section[0] == 't' && section[2] != '_';
}

// The body becomes two programs. The one called `name` is an ordinary handler. Its twin makes the
// gate's tests first, and is loaded only once the library has given the object a target.
#define PERFHOOK_SCOPED(section, name, parameter)                                                 \
  volatile __u32 name##__perfhook_switch SEC(".data.__perfhook_on") = PERFHOOK_SWITCH_FREE;       \
  static __always_inline void name##__perfhook_body(parameter);                                   \
  SEC(section) int name(void* perfhook_context) {                                                 \
    name##__perfhook_body(perfhook_context);                                                      \
    return perfhook_verdict_for(section);                                                         \
  }                                                                                               \
  SEC("?" section) int name##__perfhook_scoped(void* perfhook_context) {                          \
    if (name##__perfhook_switch == PERFHOOK_SWITCH_ON && perfhook_passes(scope__perfhook_checks)) \
      name##__perfhook_body(perfhook_context);                                                    \
    return perfhook_verdict_for(section);                                                         \
  }                                                                                               \
  static __always_inline void name##__perfhook_body(parameter)

// NOLINTEND(bugprone-macro-parentheses)
