# usage: awk -f layers.awk layers.txt FILE...
# Prints each #include under src/ and bpf/built_in/ that layers.txt does not allow, and then fails.

# Sets `rank` too, to 0 for a path that has no place.
function folder_of(path,    parent) {
  while (sub(/\/[^\/]*$/, "", path)) {
    parent = path
    sub(/\/[^\/]*$/, "/*", parent)
    rank = (path in line_of) ? line_of[path] : (parent in line_of) ? line_of[parent] : 0
    if (rank) return path
  }
  return ""
}

function complain(problem) {
  printf "%s:%d: %s (scripts/layers.txt)\n", file, FNR, problem
  status = 1
}

NR == FNR {
  if (!/^#/) for (i = 1; i <= NF; ++i) line_of[$i] = NR
  next
}

FNR == 1 {
  file = substr(FILENAME, length(ENVIRON["checkout"]) + 2)
  is_layered = file ~ /^(src|bpf\/built_in)\//
  own = folder_of(file)
  own_rank = rank
  if (is_layered && !own_rank) complain("this folder has no place")
}

is_layered && own_rank && /^#include "/ {
  split($0, parts, "\"")
  other = folder_of((parts[2] ~ /^built_in\// ? "bpf/" : "src/") parts[2])
  if (other != own && (!rank || rank >= own_rank)) complain(own " may not include " parts[2])
}

END { exit status }
