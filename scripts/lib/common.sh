# shellcheck shell=bash
# What every script needs: the checkout, the cache outside it, and messages.

checkout=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")
cache=${XDG_CACHE_HOME:-$HOME/.cache}/perfhook
PATH=$PATH:/usr/sbin:/sbin
export checkout

say() { printf '%s: %s\n' "${0##*/}" "$*" >&2; }

# Fails with a status that the commands which these scripts run seldom use themselves.
die() {
  say "$@"
  exit 125
}

digest() { sha256sum <<<"$*" | cut -c1-12; }

# cached NAME FUNCTION [ARGUMENT]...
# Prints the path of the cache's folder NAME. If there is none, FUNCTION first fills the empty
# folder that it gets as its last argument. Other callers wait, and never see half a folder.
cached() {
  local folder=$cache/$1
  shift
  if [[ ! -d $folder ]]; then
    mkdir -p "${folder%/*}"
    (
      flock 9
      [[ -d $folder ]] && exit
      rm -rf "$folder.partial"
      mkdir "$folder.partial"
      "$@" "$folder.partial" >&2
      mv "$folder.partial" "$folder"
    ) 9>"$folder.lock"
  fi
  printf '%s\n' "$folder"
}

# Runs a command, and shows its output only if it fails.
quietly() {
  local output status=0
  output=$("$@" 2>&1) || status=$?
  ((status == 0)) || printf '%s\n' "$output" >&2
  return "$status"
}

# A failure inside $(...) has to stop the script too.
shopt -s inherit_errexit
