# Settings shared by every target that this project compiles.

function(perfhook_set_warnings target)
  target_compile_options(${target} PRIVATE
    -Wall -Wextra -Wshadow -Wconversion -Wno-sign-conversion -Wno-missing-field-initializers
    $<$<BOOL:${PERFHOOK_WERROR}>:-Werror>)
  set_target_properties(${target} PROPERTIES
    CXX_STANDARD 20 CXX_STANDARD_REQUIRED ON CXX_EXTENSIONS OFF)
endfunction()

function(perfhook_set_defaults target)
  perfhook_set_warnings(${target})
  if(PERFHOOK_SANITIZE)
    set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
    target_compile_options(${target} PRIVATE ${sanitizers} -fno-omit-frame-pointer)
    target_link_options(${target} PUBLIC ${sanitizers})
  endif()
endfunction()

# Sets `out` to the C++ sources in the given folders, which are relative to the caller's.
function(perfhook_sources out)
  list(TRANSFORM ARGN APPEND /*.cpp OUTPUT_VARIABLE patterns)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${patterns})
  set(${out} ${sources} PARENT_SCOPE)
endfunction()

# Makes the library perfhook::<name> from the sources in the given folders.
function(perfhook_add_component name)
  perfhook_sources(sources ${ARGN})
  add_library(perfhook_${name} STATIC ${sources})
  add_library(perfhook::${name} ALIAS perfhook_${name})
  perfhook_set_defaults(perfhook_${name})
  set_target_properties(perfhook_${name} PROPERTIES
    EXPORT_NAME ${name} POSITION_INDEPENDENT_CODE ON)
  target_compile_features(perfhook_${name} PUBLIC cxx_std_20)
  target_include_directories(perfhook_${name}
    PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
           $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>
    PRIVATE ${PROJECT_SOURCE_DIR}/src)
endfunction()
