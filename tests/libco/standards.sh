#!/bin/bash
# libco's headers serve C++11 to C++20 under both compilers, each also on its own.
set -euo pipefail
libraries=${top_builddir:?}/.libs
[[ ${COPOOL_TEST_MODE:-default} == default && -e $libraries/libcopool.so ]] || exit 77
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
flags=(-I"${top_srcdir:?}/include" -Wall -Wextra -Werror -pthread)

try_compiler() {
    local standard header
    for standard in 11 14 17 20; do
        "$1" -std=c++$standard "${flags[@]}" "$top_srcdir/tests/libco/program.cpp" \
            -L"$libraries" -Wl,-rpath,"$libraries" -lcopool -o "$work/$1"
        "$work/$1"
        echo "ok $1 c++$standard"
    done
    for header in coctx co_closure co_comm co_routine_specific; do
        "$1" -std=c++11 "${flags[@]}" -fsyntax-only -x c++ - <<<"#include <$header.h>"
    done
    "$1" -std=c++11 "${flags[@]}" -fsyntax-only -include copool.h -include co_comm.h \
        -include co_routine_specific.h -x c++ - \
        <<<'static_assert(sizeof(clsCoMutex) == sizeof(co_mutex_t), "");'
}

for compiler in g++ clang++; do
    command -v $compiler >/dev/null || exit 77
done
try_compiler g++
try_compiler clang++
