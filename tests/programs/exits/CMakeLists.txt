# exits.cpp, optimised so that it has tail calls, cold parts and tables:
#   exits            position-independent
#   exits_fixed      at a fixed address, and stripped of all but the probed functions' names
#   exits_rebuilt    with other code at each offset

foreach(name IN ITEMS exits exits_fixed exits_rebuilt)
  perfhook_add_workload(${name} exits.cpp)
  target_compile_options(${name} PRIVATE -O2)
  if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
    target_compile_options(${name} PRIVATE -fcf-protection=none)
  endif()
endforeach()
target_compile_options(exits_fixed PRIVATE -fno-pie)
target_link_options(exits_fixed PRIVATE -no-pie -s LINKER:--export-dynamic-symbol=exit_*)
target_compile_options(exits_rebuilt PRIVATE -O0)

# A guarded USDT probe, in a program so small that lld puts two segments in one page of the file.
perfhook_add_workload(small_guarded small_guarded.c)
target_link_options(small_guarded PRIVATE -B${PERFHOOK_LLD_FOLDER} -fuse-ld=lld -pie)

perfhook_add_workload(self_moving self_moving.c)

if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  perfhook_add_workload(narrow_calls narrow_calls.c)
  target_compile_options(narrow_calls PRIVATE -m32 -O1 -fno-pie -ffreestanding)
  target_link_options(narrow_calls PRIVATE -m32 -nostdlib -static -no-pie)
endif()
