perfhook_add_test_program(examples)

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PERFHOOK_TEST_BIN})
add_subdirectory(${PROJECT_SOURCE_DIR}/examples ${PROJECT_BINARY_DIR}/examples)

# Each example's program is named after its folder.
get_directory_property(folders DIRECTORY ${PROJECT_SOURCE_DIR}/examples SUBDIRECTORIES)
foreach(folder IN LISTS folders)
  cmake_path(GET folder FILENAME example)
  perfhook_set_defaults(${example})
  add_dependencies(examples_test ${example})
endforeach()
