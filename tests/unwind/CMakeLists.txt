perfhook_add_test_program(unwind perfhook::bpf perfhook::symbols perfhook::libdw perfhook::libelf)
target_include_directories(unwind_test PRIVATE ${PROJECT_SOURCE_DIR}/bpf/include)
