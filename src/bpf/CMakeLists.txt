find_package(PkgConfig REQUIRED)
pkg_check_modules(PERFHOOK_LIBBPF REQUIRED IMPORTED_TARGET GLOBAL libbpf>=1.1)

# Linking perfhook_skeletons lets a target include <NAME.skel.h>, which declares NAME_bpf, for each
# bpf/NAME.bpf.c.
add_library(perfhook_skeletons INTERFACE)
target_include_directories(perfhook_skeletons SYSTEM INTERFACE ${PERFHOOK_LIBBPF_INCLUDE_DIRS})
if(PERFHOOK_WERROR)
  set(bpf_werror -Werror)
endif()
file(GLOB built_in_programs CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/bpf/*.bpf.c)
foreach(source IN LISTS built_in_programs)
  cmake_path(GET source STEM stem)
  perfhook_add_bpf_object(perfhook_${stem}_bpf SOURCE ${source} SKELETON
    COMPILE_OPTIONS -Wall ${bpf_werror})
  target_link_libraries(perfhook_skeletons INTERFACE perfhook_${stem}_bpf)
endforeach()

perfhook_add_component(bpf .)
target_link_libraries(perfhook_bpf
  PUBLIC perfhook::core PkgConfig::PERFHOOK_LIBBPF
  PRIVATE $<TARGET_NAME_IF_EXISTS:perfhook::symbols> $<BUILD_INTERFACE:perfhook_skeletons>)
