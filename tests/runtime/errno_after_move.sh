#!/bin/bash
# errno stays right across a migration with gcc and clang at -O2, with and without LTO.
set -euo pipefail
libraries=${top_builddir:?}/.libs
[[ ${COPOOL_TEST_MODE:-default} == default && -e $libraries/libcopool.so ]] || exit 77
program=$(mktemp)
trap 'rm -f "$program"' EXIT

compilers=(gcc)
if command -v clang >/dev/null; then compilers+=(clang); else echo "clang is missing: gcc only"; fi
for compiler in "${compilers[@]}"; do
    for lto in -fno-lto -flto; do
        echo "$compiler -O2 $lto"
        "$compiler" -O2 "$lto" -I"${top_srcdir:?}/include" -o "$program" \
            "$top_srcdir/tests/runtime/errno_after_move.c" -L"$libraries" -lcopool
        LD_LIBRARY_PATH=$libraries timeout 60 "$program"
    done
done
