# perfhook_add_bpf_object(<name> SOURCE <file.bpf.c> [SKELETON] [OUTPUT_DIRECTORY <dir>]
#                         [INCLUDE_DIRECTORIES <dir>...] [COMPILE_OPTIONS <option>...])
#
# Compiles <stem>.bpf.c to <stem>.bpf.o, in the current binary folder unless told otherwise, and
# again whenever a header that it includes changes. With SKELETON it also writes <stem>.skel.h,
# which declares <stem>_bpf and which a target that links <name> can include. The object's path is
# the property PERFHOOK_BPF_OBJECT of <name>.
#
# The cache variables PERFHOOK_CLANG and PERFHOOK_BPFTOOL choose the programs.
#
# Whoever includes this file sets the global property PERFHOOK_KIT_DIR to the folder that holds
# perfhook/*.bpf.h.

include_guard(GLOBAL)
cmake_policy(VERSION 3.25)

# Sets `out` to the flags with which clang sees the headers of the machine that we build for.
function(_perfhook_bpf_platform_flags out)
  if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
    set(flags -D__TARGET_ARCH_arm64 -D__aarch64__)
  elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|amd64|AMD64)$")
    set(flags -D__TARGET_ARCH_x86 -D__x86_64__)
  else()
    message(FATAL_ERROR "perfhook runs on x86-64 and arm64, not on '${CMAKE_SYSTEM_PROCESSOR}'")
  endif()
  if(CMAKE_SYSROOT)
    list(APPEND flags "--sysroot=${CMAKE_SYSROOT}")
  endif()

  # For the bpf target, clang knows no multiarch folder, which is where <asm/types.h> is.
  set(system ${CMAKE_C_IMPLICIT_INCLUDE_DIRECTORIES} ${CMAKE_CXX_IMPLICIT_INCLUDE_DIRECTORIES})
  list(REMOVE_DUPLICATES system)
  foreach(folder IN LISTS system)
    if(EXISTS "${folder}/asm/types.h")
      list(APPEND flags "-idirafter${folder}")
    endif()
  endforeach()

  find_path(PERFHOOK_BPF_HELPERS_DIR bpf/bpf_helpers.h)
  mark_as_advanced(PERFHOOK_BPF_HELPERS_DIR)
  if(NOT PERFHOOK_BPF_HELPERS_DIR)
    message(FATAL_ERROR "A BPF object needs <bpf/bpf_helpers.h>: install libbpf-dev")
  elseif(NOT PERFHOOK_BPF_HELPERS_DIR IN_LIST system)
    list(APPEND flags "-isystem${PERFHOOK_BPF_HELPERS_DIR}")
  endif()
  set(${out} ${flags} PARENT_SCOPE)
endfunction()

function(_perfhook_add_skeleton object skeleton stem)
  find_program(PERFHOOK_BPFTOOL bpftool PATHS /usr/sbin /usr/local/sbin)
  if(NOT PERFHOOK_BPFTOOL)
    message(FATAL_ERROR "SKELETON needs bpftool: install it, or set PERFHOOK_BPFTOOL")
  endif()
  string(MAKE_C_IDENTIFIER "${stem}_bpf" type)
  # After a failure, half a header with a new date would pass for a whole one.
  # What is embedded goes through bpftool's linker, which keeps BTF and drops the far larger DWARF.
  add_custom_command(OUTPUT "${skeleton}" BYPRODUCTS "${skeleton}.o"
    COMMAND "${PERFHOOK_BPFTOOL}" gen object "${skeleton}.o" "${object}"
    COMMAND "${PERFHOOK_BPFTOOL}" gen skeleton "${skeleton}.o" name ${type} > "${skeleton}.partial"
    COMMAND "${CMAKE_COMMAND}" -E rename "${skeleton}.partial" "${skeleton}"
    DEPENDS "${object}" COMMENT "Writing BPF skeleton ${stem}.skel.h" VERBATIM)
endfunction()

function(perfhook_add_bpf_object name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "SKELETON" "SOURCE;OUTPUT_DIRECTORY"
    "INCLUDE_DIRECTORIES;COMPILE_OPTIONS")
  set(call "perfhook_add_bpf_object(${name})")
  if(DEFINED arg_UNPARSED_ARGUMENTS)
    list(JOIN arg_UNPARSED_ARGUMENTS " " extra)
    message(FATAL_ERROR "${call} does not understand '${extra}'. It takes one SOURCE, and "
      "SKELETON, OUTPUT_DIRECTORY, INCLUDE_DIRECTORIES and COMPILE_OPTIONS.")
  elseif(NOT arg_SOURCE)
    message(FATAL_ERROR "${call} needs SOURCE <file.bpf.c>")
  endif()
  cmake_path(ABSOLUTE_PATH arg_SOURCE NORMALIZE OUTPUT_VARIABLE source)
  get_source_file_property(generated "${source}" GENERATED)
  if(NOT EXISTS "${source}" AND NOT generated)
    message(FATAL_ERROR "${call} cannot find ${source}")
  endif()
  find_program(PERFHOOK_CLANG NAMES clang clang-19 clang-18 clang-17 clang-16 clang-15 clang-14)
  if(NOT PERFHOOK_CLANG)
    message(FATAL_ERROR "${call} needs clang: install it, or set PERFHOOK_CLANG")
  endif()

  _perfhook_bpf_platform_flags(flags)
  get_property(kit GLOBAL PROPERTY PERFHOOK_KIT_DIR)
  foreach(folder IN LISTS arg_INCLUDE_DIRECTORIES kit)
    if(NOT folder MATCHES "^\\$<")
      cmake_path(ABSOLUTE_PATH folder NORMALIZE)
    endif()
    list(APPEND flags "-I${folder}")
  endforeach()

  set(output "${CMAKE_CURRENT_BINARY_DIR}")
  if(arg_OUTPUT_DIRECTORY)
    cmake_path(APPEND output "${arg_OUTPUT_DIRECTORY}")
  endif()
  cmake_path(GET source FILENAME stem)
  string(REGEX REPLACE "(\\.bpf)?\\.c$" "" stem "${stem}")
  set(object "${output}/${stem}.bpf.o")
  set(depfile "${CMAKE_CURRENT_BINARY_DIR}/${name}.d")
  # The verifier needs optimised code, and -g brings the BTF that describes the maps.
  add_custom_command(OUTPUT "${object}"
    COMMAND "${CMAKE_COMMAND}" -E make_directory "${output}"
    COMMAND "${PERFHOOK_CLANG}" -target bpf -O2 -g ${flags} ${arg_COMPILE_OPTIONS}
      -MD -MF "${depfile}" -c "${source}" -o "${object}"
    DEPENDS "${source}" DEPFILE "${depfile}"
    COMMENT "Building BPF object ${stem}.bpf.o" VERBATIM)

  set(product "${object}")
  if(arg_SKELETON)
    set(product "${output}/${stem}.skel.h")
    _perfhook_add_skeleton("${object}" "${product}" "${stem}")
  endif()
  add_custom_target(${name}_build ALL DEPENDS "${product}")
  add_library(${name} INTERFACE)
  add_dependencies(${name} ${name}_build)
  target_include_directories(${name} SYSTEM INTERFACE "${output}")
  set_target_properties(${name} PROPERTIES PERFHOOK_BPF_OBJECT "${object}")
endfunction()
