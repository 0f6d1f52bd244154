# <build>/static/perfhook: the tool's objects, linked to run on a host with nothing installed.

get_property(components GLOBAL PROPERTY PERFHOOK_COMPONENTS)
list(TRANSFORM components PREPEND perfhook_ OUTPUT_VARIABLE ours)
list(APPEND ours perfhook_cli)
# Named as files, the archives do not bring along the shared libraries that their targets link.
list(TRANSFORM ours REPLACE ".+" "$<TARGET_FILE:\\0>" OUTPUT_VARIABLE archives)

add_executable(perfhook_static_tool $<TARGET_OBJECTS:perfhook_tool> no_dlopen.cpp)
perfhook_set_defaults(perfhook_static_tool)
add_dependencies(perfhook_static_tool perfhook_tool)
target_link_libraries(perfhook_static_tool PRIVATE
  -Wl,--start-group ${archives} -lbpf -ldw -lelf -liberty -llzma -lbz2 -lz -Wl,--end-group)
target_link_options(perfhook_static_tool PRIVATE -static -s LINKER:--wrap=dlopen)
set_target_properties(perfhook_static_tool PROPERTIES
  OUTPUT_NAME perfhook RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/static)
