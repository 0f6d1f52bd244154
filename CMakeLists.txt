cmake_minimum_required(VERSION 3.25)
project(perfhook VERSION 0.1.0 LANGUAGES C CXX
  DESCRIPTION "Attach compiled BPF programs to Linux perf events and probes")

option(PERFHOOK_BUILD_TOOL "Build the perfhook command" ${PROJECT_IS_TOP_LEVEL})
option(PERFHOOK_WERROR "Treat compiler warnings as errors" OFF)
option(PERFHOOK_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)

if(PROJECT_IS_TOP_LEVEL)
  option(BUILD_TESTING "Build the tests and examples" ON)
  if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
  endif()
endif()

include(GNUInstallDirs)
include(cmake/Targets.cmake)
include(cmake/PerfhookBpf.cmake)

add_subdirectory(src)
if(PERFHOOK_BUILD_TOOL)
  add_subdirectory(tools/perfhook)
endif()

if(PROJECT_IS_TOP_LEVEL AND BUILD_TESTING)
  enable_testing()
  add_subdirectory(tests)
endif()
