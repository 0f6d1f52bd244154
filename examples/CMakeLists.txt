# This folder also builds on its own, against an installed perfhook.
cmake_minimum_required(VERSION 3.25)
project(perfhook_examples LANGUAGES CXX)

file(GLOB examples CONFIGURE_DEPENDS */CMakeLists.txt)
if(NOT TARGET perfhook::bpf)
  find_package(perfhook REQUIRED COMPONENTS bpf)
endif()
foreach(example IN LISTS examples)
  cmake_path(GET example PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
