# Optimised and without frame pointers, as distributions build their programs.
#   unwound               described by .eh_frame
#   unwound_debug_frame   described by a compressed .debug_frame
#   libunwound_plugin.so  for both to load

perfhook_add_workload(unwound unwound.c)
perfhook_add_workload(unwound_debug_frame unwound.c)
add_library(unwound_plugin MODULE plugin.c)
set_target_properties(unwound_plugin PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PERFHOOK_TEST_BIN})
add_dependencies(test_programs unwound_plugin)

foreach(target IN ITEMS unwound unwound_debug_frame unwound_plugin)
  target_compile_options(${target} PRIVATE -O2 -fomit-frame-pointer -fno-optimize-sibling-calls)
  if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
    target_compile_options(${target} PRIVATE -mbranch-protection=pac-ret)
  endif()
  target_link_options(${target} PRIVATE -fuse-ld=bfd)
endforeach()
target_compile_options(unwound_debug_frame PRIVATE
  -fno-asynchronous-unwind-tables -fno-unwind-tables)
target_link_options(unwound_debug_frame PRIVATE LINKER:--compress-debug-sections=zlib)
