perfhook_add_test_program(symbols perfhook::symbols)
