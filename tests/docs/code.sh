#!/bin/bash
# Compiles each block of C in the manual, and runs those that are followed by their output.
set -euo pipefail
: "${top_srcdir:?}" "${top_builddir:?}"
[[ $COPOOL_TEST_MODE == default && -e $top_builddir/.libs/libcopool.so ]] || exit 77

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
awk -v out="$work" '
    /^```c$/ { block = FILENAME; sub(/.*\//, "", block); block = out "/" block "-" FNR }
    /^```c$/ { file = block ".c"; next }
    /^```output$/ { file = block ".expected"; next }
    /^```/ { file = "" }
    file { print > file }
' "$top_srcdir/README.md" "$top_srcdir"/docs/*.md

cmp "$work"/README.md-*.c "$top_srcdir/tools/examples/echo.c"

read -ra cc <<<"$CC"
for source in "$work"/*.c; do
    program=${source%.c}
    "${cc[@]}" -Wall -Werror -I"$top_srcdir/include" -c "$source" -o "$program.o"
    [[ -f $program.expected ]] || continue
    "${cc[@]}" "$program.o" -o "$program" -pthread -L"$top_builddir/.libs" -lcopool
    LD_LIBRARY_PATH=$top_builddir/.libs timeout 30 "$program" | diff "$program.expected" -
done
