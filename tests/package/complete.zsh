# usage: zsh -f complete.zsh FOLDER LINE
# Types LINE and a tab into a zsh that has the completions of FOLDER, and prints what LINE became.
zmodload zsh/zpty
zpty shell zsh -f -i
zpty -w shell "fpath=($1 \$fpath); autoload compinit; compinit -u -D; echo rea''dy"
zpty -r shell seen '*ready*'
zpty -w shell "$2"$'\t\C-a'"echo res''ult: "
zpty -r shell seen '*result: *'$'\n'
print -r -- "${seen##*result: }"
zpty -d shell
