perfhook_add_test_program(sampling perfhook::core)
