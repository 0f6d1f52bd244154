find_package(PkgConfig REQUIRED)
pkg_check_modules(PERFHOOK_MICROHTTPD QUIET IMPORTED_TARGET libmicrohttpd>=0.9.71)
if(NOT PERFHOOK_MICROHTTPD_FOUND)
  message(STATUS "Leaving out 'perfhook serve', which needs libmicrohttpd")
  return()
endif()
find_package(nlohmann_json CONFIG REQUIRED)
find_package(Threads REQUIRED)

perfhook_sources(sources .)
list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
add_library(perfhook_exporter STATIC ${sources})
perfhook_set_defaults(perfhook_exporter)
target_include_directories(perfhook_exporter PUBLIC .)
target_link_libraries(perfhook_exporter
  PUBLIC perfhook_cli
  PRIVATE PkgConfig::PERFHOOK_MICROHTTPD perfhook::libz nlohmann_json::nlohmann_json Threads::Threads)

# `perfhook serve` looks for it in its own folder.
add_executable(perfhook_serve main.cpp)
perfhook_set_defaults(perfhook_serve)
target_link_libraries(perfhook_serve PRIVATE perfhook_exporter)
set_target_properties(perfhook_serve PROPERTIES
  OUTPUT_NAME perfhook-serve RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
install(TARGETS perfhook_serve)
install(FILES ${PROJECT_SOURCE_DIR}/deploy/perfhook.service DESTINATION lib/systemd/system)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/deploy/ DESTINATION ${CMAKE_INSTALL_DOCDIR}/examples
  PATTERN *.service EXCLUDE)
