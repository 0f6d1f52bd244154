perfhook_add_test_program(profile perfhook::profile)
