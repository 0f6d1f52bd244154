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

# A command's folder may hold its own handlers. It includes those of NAME.bpf.c as <NAME.skel.h>.
file(GLOB own_handlers CONFIGURE_DEPENDS */*.bpf.c)
foreach(source IN LISTS own_handlers)
  cmake_path(GET source STEM stem)
  perfhook_add_bpf_object(perfhook_cli_${stem}_bpf SOURCE ${source} SKELETON COMPILE_OPTIONS -Wall)
  target_link_libraries(perfhook_cli PRIVATE perfhook_cli_${stem}_bpf)
endforeach()

add_executable(perfhook_tool main.cpp)
perfhook_set_defaults(perfhook_tool)
target_link_libraries(perfhook_tool PRIVATE perfhook_cli)
set_target_properties(perfhook_tool PROPERTIES
  OUTPUT_NAME perfhook RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
install(TARGETS perfhook_tool)
