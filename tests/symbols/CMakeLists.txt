perfhook_add_test_program(symbols perfhook::symbols perfhook::libdw perfhook::libelf
  perfhook::liblzma perfhook::libz)
