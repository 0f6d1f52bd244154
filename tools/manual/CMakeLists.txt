# The man page and shell completions, written at build time from the commands' own descriptions.

perfhook_sources(sources .)
add_executable(perfhook_write_manual ${sources})
perfhook_set_defaults(perfhook_write_manual)
target_compile_options(perfhook_write_manual PRIVATE -O0)
target_link_libraries(perfhook_write_manual PRIVATE perfhook_cli)

set(folder ${PROJECT_BINARY_DIR}/manual)
file(MAKE_DIRECTORY ${folder})
set(pages ${folder}/perfhook.1 ${folder}/perfhook.bash ${folder}/_perfhook ${folder}/perfhook.fish)
add_custom_command(OUTPUT ${pages} COMMAND perfhook_write_manual ${pages}
  DEPENDS perfhook_write_manual VERBATIM)
add_custom_target(perfhook_manual ALL DEPENDS ${pages})

set(data ${CMAKE_INSTALL_DATADIR})
install(FILES ${folder}/perfhook.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES ${folder}/perfhook.bash DESTINATION ${data}/bash-completion/completions RENAME perfhook)
install(FILES ${folder}/_perfhook DESTINATION ${data}/zsh/vendor-completions)
install(FILES ${folder}/perfhook.fish DESTINATION ${data}/fish/vendor_completions.d)
