# Everything but main(), for the tool, its tests and the exporter. It measures through public
# headers only. Of src/ it may use the files that tests/package/CMakeLists.txt lists.
perfhook_sources(sources .)
list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
add_library(perfhook_cli STATIC ${sources})
perfhook_set_defaults(perfhook_cli)
target_include_directories(perfhook_cli PUBLIC . ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(perfhook_cli PUBLIC perfhook::profile)
set_source_files_properties(frame/help.cpp PROPERTIES
  COMPILE_DEFINITIONS PERFHOOK_VERSION="${PROJECT_VERSION}")

add_executable(perfhook_tool main.cpp)
perfhook_set_defaults(perfhook_tool)
target_link_libraries(perfhook_tool PRIVATE perfhook_cli)
set_target_properties(perfhook_tool PROPERTIES
  OUTPUT_NAME perfhook RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
install(TARGETS perfhook_tool)
