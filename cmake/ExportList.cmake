# cmake -DNM=<nm> -DARCHIVE=<lib.a> -DVERSION=<node> -DOUTPUT=<file> -P ExportList.cmake
#
# Writes the version script that exports an archive's public symbols: those of namespace perfhook
# that are outside `detail`, `sys` and every `Impl`. Patterns cannot say this, because linkers let a
# global wildcard win over a local one.

cmake_policy(VERSION 3.25)
execute_process(COMMAND "${NM}" --defined-only --extern-only "${ARCHIVE}"
  OUTPUT_VARIABLE table COMMAND_ERROR_IS_FATAL ANY)

# Inline functions (W) are left out, as every user compiles their own.
set(ours "_Z(T[ISV]|Thn[0-9]+_)?N[KRO]*8perfhook")
string(REGEX MATCHALL " [TDRBVu] ${ours}[A-Za-z0-9_]*\n" symbols "${table}")
list(TRANSFORM symbols REPLACE "^ . (.*)\n" "\\1")
list(FILTER symbols EXCLUDE REGEX "^${ours}(3bpf|7symbols|7profile)?(6detail|3sys)|4Impl")
list(REMOVE_DUPLICATES symbols)
list(SORT symbols)
list(JOIN symbols ";\n  " lines)
file(WRITE "${OUTPUT}" "${VERSION} {\nglobal:\n  ${lines};\nlocal:\n  *;\n};\n")
