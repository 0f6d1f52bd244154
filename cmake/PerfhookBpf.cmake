# perfhook_add_bpf_object(<name> SOURCE <file.bpf.c> [SKELETON] [OUTPUT_DIRECTORY <dir>]
#                         [INCLUDE_DIRECTORIES <dir>...] [COMPILE_OPTIONS <option>...])
#
# Compiles <stem>.bpf.c to <stem>.bpf.o. With SKELETON it also writes <stem>.skel.h, which a
# target that links <name> can include. The object's path is the property PERFHOOK_BPF_OBJECT.

set_property(GLOBAL PROPERTY PERFHOOK_KIT_DIR "${CMAKE_CURRENT_LIST_DIR}/../bpf/include")

function(perfhook_add_bpf_object name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "SKELETON" "SOURCE;OUTPUT_DIRECTORY"
    "INCLUDE_DIRECTORIES;COMPILE_OPTIONS")
  find_program(PERFHOOK_CLANG clang REQUIRED)
  get_property(kit GLOBAL PROPERTY PERFHOOK_KIT_DIR)
  cmake_path(ABSOLUTE_PATH arg_SOURCE OUTPUT_VARIABLE source)
  cmake_path(GET source STEM stem)
  if(NOT arg_OUTPUT_DIRECTORY)
    set(arg_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
  endif()
  if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
    set(arch -D__TARGET_ARCH_arm64 -idirafter /usr/aarch64-linux-gnu/include)
  else()
    set(arch -D__TARGET_ARCH_x86)
  endif()
  list(TRANSFORM arg_INCLUDE_DIRECTORIES PREPEND -I)
  set(object "${arg_OUTPUT_DIRECTORY}/${stem}.bpf.o")
  set(depfile "${CMAKE_CURRENT_BINARY_DIR}/${name}.d")
  add_custom_command(OUTPUT "${object}"
    COMMAND "${PERFHOOK_CLANG}" -target bpf -O2 -g ${arch} "-I${kit}" ${arg_INCLUDE_DIRECTORIES}
      -idirafter "/usr/include/${CMAKE_LIBRARY_ARCHITECTURE}" ${arg_COMPILE_OPTIONS}
      -MD -MF "${depfile}" -c "${source}" -o "${object}"
    DEPENDS "${source}" DEPFILE "${depfile}" VERBATIM)
  set(outputs "${object}")
  if(arg_SKELETON)
    find_program(PERFHOOK_BPFTOOL bpftool PATHS /usr/sbin REQUIRED)
    set(skeleton "${arg_OUTPUT_DIRECTORY}/${stem}.skel.h")
    add_custom_command(OUTPUT "${skeleton}"
      COMMAND "${PERFHOOK_BPFTOOL}" gen skeleton "${object}" > "${skeleton}"
      DEPENDS "${object}" VERBATIM)
    list(APPEND outputs "${skeleton}")
  endif()
  add_custom_target(${name}_build ALL DEPENDS ${outputs})
  add_library(${name} INTERFACE)
  add_dependencies(${name} ${name}_build)
  target_include_directories(${name} SYSTEM INTERFACE "${arg_OUTPUT_DIRECTORY}")
  set_target_properties(${name} PROPERTIES PERFHOOK_BPF_OBJECT "${object}")
endfunction()
