# shellcheck shell=bash
# Building a preset of CMakePresets.json.

# shellcheck source=scripts/lib/debian.sh
source "$(dirname "${BASH_SOURCE[0]}")/debian.sh"

if command -v ccache >/dev/null; then
  export CMAKE_C_COMPILER_LAUNCHER=${CMAKE_C_COMPILER_LAUNCHER-ccache}
  export CMAKE_CXX_COMPILER_LAUNCHER=${CMAKE_CXX_COMPILER_LAUNCHER-ccache}
fi

build_folder() {
  if [[ $1 == arm64 ]]; then
    echo "$cache/build/arm64-$(digest "$checkout")"
  else
    echo "$checkout/build/$1"
  fi
}

# Runs a command as the only user of a preset's folder.
with_build_folder() {
  local folder
  folder=$(build_folder "$1")
  mkdir -p "$folder"
  flock --close "$folder/.lock" "${@:2}"
}

# configure PRESET [CMAKE_OPTION]...
configure() {
  local folder request again=()
  folder=$(build_folder "$1")
  request=$(digest "$* $(cat "$checkout/CMakePresets.json" "$checkout/scripts/packages.txt")")
  # CMake keeps what it found in the old sysroot, which changes with the package list.
  if [[ $1 == arm64* ]] && ! grep -qsF "$(arm64_sysroot)" "$folder/CMakeCache.txt"; then
    again=(--fresh)
  elif [[ -f $folder/build.ninja ]] && grep -qs "$request" "$folder/.request"; then
    return
  fi
  quietly with_build_folder "$1" cmake -S "$checkout" -B "$folder" --preset "$@" "${again[@]}" ||
    die "cannot configure the $1 build"
  echo "$request" >"$folder/.request"
}

# build PRESET [TARGET]...
build() {
  with_build_folder "$1" ninja -C "$(build_folder "$1")" \
    -j "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" "${@:2}" || die "the $1 build failed"
}

# The same, with a line of progress on a terminal and otherwise no output unless it fails.
build_with_progress() {
  if [[ -t 1 ]]; then build "$@"; else quietly build "$@"; fi
}

# guest_preset GUEST dev|release
guest_preset() {
  case $1/$2 in
    x86-*/*) echo "$2" ;;
    arm64-*/dev) echo arm64-dev ;;
    arm64-*/release) echo arm64 ;;
  esac
}

# The kind of build that someone who has only ever built `dev` expects a guest to run.
usual_build() {
  if [[ -d $checkout/build/dev && ! -d $checkout/build/release ]]; then echo dev; else echo release; fi
}

# build_for_guest PRESET TARGET...
build_for_guest() {
  install_missing build extras test
  [[ $1 != arm64* ]] || install_missing cross
  configure "$1"
  [[ -e $(build_folder "$1")/.ninja_log ]] || say "making the $1 build, which takes a few minutes"
  quietly build "$@" || exit
}

# test_in_full PRESET SUITE FILTER [LAUNCHER]...
# Builds a suite, and runs the long form of the matching tests on this machine.
test_in_full() {
  local program
  program=$(build_folder "$1")/tests/bin/$2_test
  install_missing build extras test
  configure "$1"
  build_with_progress "$1" "$2_test"
  [[ $("${@:4}" "$program" --gtest_list_tests --gtest_filter="$3") ]] || die "no test matches $3"
  as_root env PERFHOOK_TEST_IN_FULL=1 "${@:4}" "$program" --gtest_filter="$3"
}
