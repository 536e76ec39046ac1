#!/bin/bash
# The library exports the pinned names, libc's names and nothing else, with no symbol versions.
set -euo pipefail
export LC_ALL=C
library=${top_builddir:?}/.libs/libcopool.so
[[ -e $library ]] || exit 77

exports() {
    nm --dynamic --defined-only --format=just-symbols "$1" | sort -u
}

libc=$(${CC:?} -print-file-name=libc.so.6)
comm -23 <(exports "$library") <(exports "$libc" | sed 's/@.*//' | sort -u) |
    diff -u "${top_srcdir:?}/tests/install/exports.txt" -
