perfhook_add_component(core base sys event perf)
if(PERFHOOK_CORE_ONLY)
  return()
endif()

add_subdirectory(symbols)
add_subdirectory(bpf)
add_subdirectory(profile)
