# shellcheck shell=bash
# Checks for tests that are scripts. Such a test runs in a scratch folder outside the checkout.

checkout=$(realpath "$(dirname "${BASH_SOURCE[0]}")/..")
scratch=$(mktemp -d)
export checkout
trap 'rm -rf "$scratch"' EXIT
cd "$scratch" || exit

behaviour() { echo "- $*"; }

fail() {
  echo "FAILED: $*"
  exit 1
}

# expect_status STATUS COMMAND...: leaves the command's output in the files `out` and `err`.
expect_status() {
  local status=0
  "${@:2}" >out 2>err || status=$?
  ((status != $1)) || return 0
  tail -n 60 out err
  fail "status $status and not $1 from: ${*:2}"
}

succeeds() { expect_status 0 "$@"; }

# expect_text FILE PATTERN
expect_text() {
  grep -qE -- "$2" "$1" && return
  tail -n 60 "$1"
  fail "nothing in $1 matches '$2'"
}

# expect_no_text FILE PATTERN
expect_no_text() {
  [[ -f $1 ]] || fail "there is no file $1"
  if grep -E -m 20 -- "$2" "$1"; then fail "these lines of $1 match '$2'"; fi
}
