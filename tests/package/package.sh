# shellcheck shell=bash disable=SC2034 # The variables are for the scripts that source this file.
# What the package tests share. Each gets the build folder, and the libraries' folder in a prefix.

here=$(realpath "$(dirname "${BASH_SOURCE[0]}")")
build=$(realpath "$1")
libdir=${2:-lib}
# shellcheck source=tests/expect.sh
source "$here/../expect.sh"
PATH=$PATH:/usr/sbin

# Installs the build in one place and moves it to another, $prefix.
install_and_move() {
  prefix=$scratch/moved
  succeeds cmake --install "$build" --prefix "$scratch/first"
  mv first "$prefix"
}

# The project of examples/, with the main job alone, in the folder `examples`.
copy_example() {
  mkdir examples
  cp -R "$checkout"/examples/{CMakeLists.txt,cycles_by_process} examples
}

# runs_main_job COMMAND...: a build of cycles_by_process credits whole periods to a busy process.
runs_main_job() {
  succeeds "$checkout/tests/as-root" "$@" cpu-clock "$build/tests/bin/workload" spin 200000000
  expect_text out $'^[0-9]+\t[1-9][0-9]*000000\tworkload$'
}

# Options with which CMake finds no header, library or program but the compiler's.
finds_nothing=(-DCMAKE_FIND_ROOT_PATH=/nonexistent -DCMAKE_FIND_ROOT_PATH_MODE_INCLUDE=ONLY
  -DCMAKE_FIND_ROOT_PATH_MODE_LIBRARY=ONLY -DPERFHOOK_CLANG=/nonexistent)
