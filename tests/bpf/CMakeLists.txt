perfhook_add_test_program(bpf perfhook::bpf)
