add_library(dead_pmu MODULE dead_pmu.c)
perfhook_set_warnings(dead_pmu)
set_target_properties(dead_pmu PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PERFHOOK_TEST_BIN})
add_dependencies(test_programs dead_pmu)
