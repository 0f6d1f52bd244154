perfhook_require_libraries(dw elf iberty lzma z)

perfhook_add_component(symbols .)

# Zydis is loaded when x86 code is first decoded, so only its headers are needed here.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  find_path(PERFHOOK_ZYDIS_INCLUDE_DIR Zydis/Zydis.h)
  mark_as_advanced(PERFHOOK_ZYDIS_INCLUDE_DIR)
  if(NOT PERFHOOK_ZYDIS_INCLUDE_DIR)
    message(WARNING "Without Zydis 4, returns are probed by replacing return addresses, which "
      "some programs do not survive. On Debian: apt-get install libzydis-dev")
  else()
    target_include_directories(perfhook_symbols SYSTEM PRIVATE ${PERFHOOK_ZYDIS_INCLUDE_DIR})
    target_compile_definitions(perfhook_symbols PRIVATE PERFHOOK_HAS_ZYDIS)
  endif()
endif()
target_link_libraries(perfhook_symbols
  PUBLIC perfhook::core
  PRIVATE perfhook::libdw perfhook::libelf perfhook::libiberty perfhook::liblzma perfhook::libz)
# Unwind tables have one layout, which the kit's headers give.
target_include_directories(perfhook_symbols PRIVATE ${PROJECT_SOURCE_DIR}/bpf/include)
