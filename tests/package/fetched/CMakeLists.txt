cmake_minimum_required(VERSION 3.25)
project(fetched LANGUAGES CXX)

include(FetchContent)
FetchContent_Declare(perfhook GIT_REPOSITORY ${ORIGIN} GIT_TAG main)
FetchContent_MakeAvailable(perfhook)

add_subdirectory(cycles_by_process)
