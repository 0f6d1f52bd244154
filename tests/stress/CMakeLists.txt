perfhook_add_test_program(stress perfhook::profile)
