# Programs that a careless probe would break, and the script `ordinary` that runs them all. They
# need a whole Debian system, so no guest has a use for them.
if(CMAKE_CROSSCOMPILING)
  return()
endif()

perfhook_add_workload(ordinary_throws throws.cpp)
foreach(name IN ITEMS daemon jumps loads)
  perfhook_add_workload(ordinary_${name} ${name}.c)
endforeach()

# Only the program's own search path leads to the plugin, so dlopen() must know who has called it.
add_library(ordinary_plugin MODULE plugin.c)
perfhook_set_warnings(ordinary_plugin)
set_target_properties(ordinary_plugin PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PERFHOOK_TEST_BIN})
target_link_options(ordinary_plugin PRIVATE LINKER:--no-as-needed)
target_link_options(ordinary_loads PRIVATE LINKER:--enable-new-dtags)
set_target_properties(ordinary_loads PROPERTIES BUILD_RPATH $ORIGIN)
add_dependencies(ordinary_loads ordinary_plugin)

# Debian's compiler comes first: one from rustup may not work for the user who builds.
find_program(PERFHOOK_RUSTC rustc HINTS /usr/bin REQUIRED)
add_custom_command(OUTPUT ${PERFHOOK_TEST_BIN}/ordinary_panics DEPENDS panics.rs
  COMMAND ${PERFHOOK_RUSTC} --edition 2021 -O -o ${PERFHOOK_TEST_BIN}/ordinary_panics
    ${CMAKE_CURRENT_SOURCE_DIR}/panics.rs)
add_custom_target(ordinary_rust DEPENDS ${PERFHOOK_TEST_BIN}/ordinary_panics)
add_dependencies(test_programs ordinary_rust)

configure_file(ordinary ${PERFHOOK_TEST_BIN}/ordinary COPYONLY)
