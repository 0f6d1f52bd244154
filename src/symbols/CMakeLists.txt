perfhook_require_libraries(dw elf iberty lzma z)

perfhook_add_component(symbols .)
target_link_libraries(perfhook_symbols
  PUBLIC perfhook::core
  PRIVATE perfhook::libdw perfhook::libelf perfhook::libiberty perfhook::liblzma perfhook::libz)
# Unwind tables have one layout, which the kit's headers give.
target_include_directories(perfhook_symbols PRIVATE ${PROJECT_SOURCE_DIR}/bpf/include)
