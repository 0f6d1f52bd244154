perfhook_add_test_program(core perfhook::core)
