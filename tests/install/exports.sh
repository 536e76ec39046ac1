#!/bin/bash
# The library exports the pinned names, the hooks and nothing else, with no symbol versions.
set -euo pipefail
export LC_ALL=C
library=${top_builddir:?}/.libs/libcopool.so
[[ -e $library ]] || exit 77

exports() {
    nm --dynamic --defined-only --format=just-symbols "$1" | sort -u
}

hookable() {
    exports "$(${CXX:?} -print-file-name=libc.so.6)"
    exports "$($CXX -print-file-name=libstdc++.so)" | grep ^__cxa_guard
    echo __ppoll64_chk # new in glibc 2.37
}

comm -23 <(exports "$library") <(hookable | sed 's/@.*//' | sort -u) |
    diff -u "${top_srcdir:?}/tests/install/exports.txt" -

if ! grep -q -- -DCP_WITH_HOOKS "$top_builddir/Makefile"; then
    exports "$library" | diff -u "$top_srcdir/tests/install/exports.txt" -
    exit
fi

# The hooks differ with the CPU, so they are pinned for the usual one.
[[ $COPOOL_TEST_MODE == default && $(uname -m) == x86_64 ]] || exit 0
comm -23 <(exports "$library") "$top_srcdir/tests/install/exports.txt" |
    diff -u "$top_srcdir/tests/install/hooks.txt" -
