cmake_minimum_required(VERSION 3.25)
project(written_for_0_1 LANGUAGES C CXX)

find_package(perfhook 0.1 REQUIRED COMPONENTS core symbols bpf profile)
if(NOT perfhook_bpf_FOUND)
  message(FATAL_ERROR "perfhook_bpf_FOUND is not set")
endif()
find_package(PkgConfig REQUIRED)
pkg_check_modules(by_pkg_config REQUIRED
  perfhook-core>=0.1 perfhook-symbols perfhook-bpf perfhook-profile)

perfhook_add_bpf_object(kit_bpf SOURCE kit.bpf.c SKELETON)
perfhook_add_bpf_object(stacks_bpf SOURCE stacks.bpf.c)
perfhook_add_bpf_object(plain_bpf SOURCE plain.bpf.c OUTPUT_DIRECTORY .
  INCLUDE_DIRECTORIES . COMPILE_OPTIONS -DROOM=64)
get_target_property(plain_object plain_bpf PERFHOOK_BPF_OBJECT)

add_executable(work work.c)

foreach(component core symbols bpf profile)
  add_library(${component} OBJECT ${component}.cpp)
  target_link_libraries(${component} PRIVATE perfhook::${component})
  target_compile_options(${component} PRIVATE -Wall -Wextra -Werror -Wno-deprecated-declarations)
  foreach(kind "" _shared)
    add_executable(use_${component}${kind} $<TARGET_OBJECTS:${component}>)
    target_link_libraries(use_${component}${kind} PRIVATE perfhook::${component}${kind})
    set_target_properties(use_${component}${kind} PROPERTIES LINKER_LANGUAGE CXX)
  endforeach()
endforeach()
target_link_libraries(bpf PRIVATE kit_bpf)
target_compile_definitions(bpf PRIVATE PLAIN_OBJECT="${plain_object}")
