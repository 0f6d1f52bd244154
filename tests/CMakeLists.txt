# Every test program, workload and BPF object lands in this one folder, which a guest can copy.
set(PERFHOOK_TEST_BIN ${PROJECT_BINARY_DIR}/tests/bin)
file(MAKE_DIRECTORY ${PERFHOOK_TEST_BIN})

find_package(GTest CONFIG REQUIRED)
find_package(Threads REQUIRED)
find_library(PERFHOOK_RAPIDCHECK rapidcheck REQUIRED)

add_subdirectory(programs)

file(GLOB handlers CONFIGURE_DEPENDS handlers/*.bpf.c)
add_custom_target(test_handlers)
foreach(source IN LISTS handlers)
  cmake_path(GET source STEM stem)
  perfhook_add_bpf_object(test_${stem}_bpf SOURCE ${source} OUTPUT_DIRECTORY ${PERFHOOK_TEST_BIN}
    COMPILE_OPTIONS -Wall -Werror)
  add_dependencies(test_handlers test_${stem}_bpf)
endforeach()

perfhook_sources(support_sources support)
add_library(test_support STATIC ${support_sources})
perfhook_set_defaults(test_support)
target_include_directories(test_support PUBLIC . ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(test_support PUBLIC
  perfhook::core GTest::gtest Threads::Threads ${PERFHOOK_RAPIDCHECK})

# Makes <name>_test from the sources in the caller's folder, linked to the given libraries.
function(perfhook_add_test_program name)
  perfhook_sources(sources .)
  add_executable(${name}_test ${sources})
  perfhook_set_defaults(${name}_test)
  set_target_properties(${name}_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PERFHOOK_TEST_BIN})
  target_link_libraries(${name}_test PRIVATE test_support ${ARGN})
  add_dependencies(${name}_test test_programs test_handlers)
  add_test(NAME host.${name} COMMAND ${name}_test)
endfunction()

file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
list(FILTER suites EXCLUDE REGEX "/programs/CMakeLists.txt$")
foreach(suite IN LISTS suites)
  cmake_path(GET suite PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
