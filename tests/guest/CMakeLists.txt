if(NOT PERFHOOK_GUEST_TESTS OR NOT CMAKE_HOST_SYSTEM_PROCESSOR STREQUAL x86_64)
  return()
endif()

# A guest gets a cost, so that it starts early and runs beside the tests of this machine.
function(perfhook_add_guest_test name)
  add_test(NAME guest.${name} COMMAND ${ARGN})
  set_tests_properties(guest.${name} PROPERTIES LABELS guest TIMEOUT 1800 COST 10)
endfunction()

set(run_live ${CMAKE_CURRENT_SOURCE_DIR}/run-live)
foreach(guest arm64-6.1 arm64-6.12 x86-5.10 x86-6.1 x86-6.12)
  perfhook_add_guest_test(${guest} ${run_live} ${guest} ${PROJECT_BINARY_DIR}
    "*Live*.*-*SparseCpusLive*.*")
endforeach()
# The other three cover each kernel and each architecture with every suite. These two run only the
# libraries' suites, which are those that meet the kernel.
set_tests_properties(guest.arm64-6.12 guest.x86-6.1 PROPERTIES
  ENVIRONMENT "PERFHOOK_GUEST_SUITES=bpf core counting profile sampling symbols unwind")
perfhook_add_guest_test(sparse-cpus ${run_live} x86-6.1 ${PROJECT_BINARY_DIR}
  "*SparseCpusLive*.*" --smp 4,maxcpus=128)

perfhook_add_guest_test(runner ${CMAKE_CURRENT_SOURCE_DIR}/check-runner)
