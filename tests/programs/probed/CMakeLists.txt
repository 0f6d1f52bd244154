# probed.cpp, linked in each way that changes how a name becomes a file offset:
#   probed_pie  probed_no_pie  probed_static  probed_lld
#   probed_stripped   its names are in probed_stripped.debug
#   probed_mini       its names are in its MiniDebugInfo

add_library(probed_objects OBJECT probed.cpp ticks.c oddities.c inlined.cpp)
add_library(probed SHARED library.c)
foreach(target IN ITEMS probed_objects probed)
  perfhook_set_warnings(${target})
  target_compile_options(${target} PRIVATE -O1 -g)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON UNITY_BUILD OFF
    LIBRARY_OUTPUT_DIRECTORY ${PERFHOOK_TEST_BIN})
endforeach()
target_compile_definitions(probed PRIVATE PROBED_SHARED)
target_link_options(probed PRIVATE -fuse-ld=bfd
  LINKER:--build-id,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/library.map)

function(perfhook_add_probed name)
  perfhook_add_workload(probed_${name} $<TARGET_OBJECTS:probed_objects>)
  target_link_options(probed_${name} PRIVATE LINKER:--build-id ${ARGN})
  set_target_properties(probed_${name} PROPERTIES LINKER_LANGUAGE CXX BUILD_RPATH_USE_ORIGIN ON)
  if(name STREQUAL "static")
    target_sources(probed_${name} PRIVATE library.c)
  else()
    target_link_libraries(probed_${name} PRIVATE probed)
  endif()
endfunction()

perfhook_add_probed(pie -fuse-ld=bfd -pie)
perfhook_add_probed(no_pie -fuse-ld=bfd -no-pie)
perfhook_add_probed(static -fuse-ld=bfd -static)

perfhook_add_probed(lld -B${PERFHOOK_LLD_FOLDER} -fuse-ld=lld -pie)

find_program(PERFHOOK_XZ xz REQUIRED)
set(stripped ${PERFHOOK_TEST_BIN}/probed_stripped)
set(mini ${PERFHOOK_TEST_BIN}/probed_mini)
add_custom_command(OUTPUT ${stripped} ${stripped}.debug ${mini}
  COMMAND ${CMAKE_OBJCOPY} --only-keep-debug $<TARGET_FILE:probed_pie> ${stripped}.debug
  COMMAND ${CMAKE_OBJCOPY} --strip-all --add-gnu-debuglink=${stripped}.debug
    $<TARGET_FILE:probed_pie> ${stripped}
  COMMAND ${CMAKE_OBJCOPY} --strip-debug ${stripped}.debug mini
  COMMAND ${PERFHOOK_XZ} --force -1 mini
  COMMAND ${CMAKE_OBJCOPY} --strip-all --add-section .gnu_debugdata=mini.xz
    $<TARGET_FILE:probed_pie> ${mini}
  DEPENDS probed_pie VERBATIM)
add_custom_target(probed_stripped_copies DEPENDS ${stripped} ${mini})
add_dependencies(test_programs probed_stripped_copies)
