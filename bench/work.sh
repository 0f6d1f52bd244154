# shellcheck shell=bash
# The work that the profilers watch: sqlite3, which has no frame pointers, building an index.

# write_work MILLISECONDS: fills work.sql with about so much.
write_work() {
  local round="create table t(a, b);
    with recursive c(x) as (select 1 union all select x + 1 from c where x < 50000)
      insert into t select x, printf('%x', x * 2654435761 % 4294967291) from c;
    create index i on t(b);
    select count(distinct substr(b, 1, 4)) from t;
    drop table t;" rounds
  for _ in {1..5}; do echo "$round"; done >work.sql
  hush measure sample.runs "${work[@]}"
  rounds=$(figures "int($1 * 5 / a2) + 1" sample.runs)
  for ((; rounds > 0; --rounds)); do echo "$round"; done >work.sql
}

work=(sqlite3 :memory: ".read $PWD/work.sql")

# Each profiler takes a name and a command, and leaves the command's stacks in NAME.stacks. The
# figures of the command go to NAME.work, and those of the whole to NAME.all.
profile_with_nothing() { measure "$1.all" measure "$1.work" "${@:2}"; }

profile_with_perfhook() {
  measure "$1.all" perfhook profile -e cpu-clock -F 999 --format folded -o "$1.stacks" \
    -- measure "$1.work" "${@:2}"
  expect_output sqlite3VdbeExec "$1.stacks"
}

# perf_profile RECORD_OPTIONS SCRIPT_OPTIONS NAME COMMAND...
perf_profile() {
  # shellcheck disable=SC2016 # The inner shell expands these.
  measure "$3.all" sh -ec 'record=$1 script=$2 name=$3; shift 3
    perf --buildid-dir "$PWD/ids" record -q -e cpu-clock -F 999 $record -o "$name.data" -- "$@"
    exec perf --buildid-dir "$PWD/ids" script $script -i "$name.data" >"$name.stacks"' \
    sh "$1" "$2" "$3" measure "$3.work" "${@:4}"
  rm "$3.data"
  expect_output sqlite3VdbeExec "$3.stacks"
}
profile_with_perf_fp() { perf_profile '-g --no-bpf-event' '' "$@"; }
profile_with_perf_dwarf() { perf_profile '--call-graph dwarf' '' "$@"; }
# Without what perfhook does not do by default either: inlined calls, and a cache of binaries.
profile_with_perf_lean() { perf_profile '--call-graph dwarf --no-bpf-event -N' --no-inline "$@"; }
