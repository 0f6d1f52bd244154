perfhook_require_libraries(dw elf iberty lzma z)

perfhook_add_component(symbols .)
target_link_libraries(perfhook_symbols
  PUBLIC perfhook::core
  PRIVATE perfhook::libdw perfhook::libelf perfhook::libiberty perfhook::liblzma perfhook::libz)
