# Lists what the reports in $old have and those in $new do not, as "PATH: TYPE".

# All items of a list share one path. Which notes there are depends on the machine.
def shapes:
  [.[] | (.notes |= map(select(type != "string")))
   | ("schema \(.schema)", "command \(.command)" | {path: ., type: "value"}),
     (paths as $path
      | {path: ($path | map(if type == "number" then "[]" else ".\(.)" end) | add),
         type: (getpath($path) | type)})]
  | unique;

# null means unknown: a later version may know it, and another kernel may not reveal a loss.
def is_kept_by($later):
  .path == $later.path and (.type == $later.type or .type == "null" or
                            ($later.type == "null" and (.path | startswith(".loss."))));

($new | shapes) as $kept
| $old | shapes[] | . as $shape
| select(any($kept[]; . as $later | $shape | is_kept_by($later)) | not)
| "\(.path): \(.type)"
