perfhook_add_test_program(counting perfhook::core)
target_sources(counting_test PRIVATE ../sampling/allocations.cpp)
