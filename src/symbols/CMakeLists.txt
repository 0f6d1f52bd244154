# The libraries are linked by name, so that -static picks their archives and the installed package
# holds no path of the machine that built it.
foreach(header IN ITEMS gelf.h elfutils/libdw.h libiberty/demangle.h lzma.h zlib.h)
  string(MAKE_C_IDENTIFIER "PERFHOOK_INCLUDE_${header}" folder)
  find_path(${folder} ${header} REQUIRED)
  mark_as_advanced(${folder})
  list(APPEND folders ${${folder}})
endforeach()

perfhook_add_component(symbols .)
target_include_directories(perfhook_symbols SYSTEM PRIVATE ${folders})
target_link_libraries(perfhook_symbols PUBLIC perfhook::core PRIVATE dw elf iberty lzma z)
