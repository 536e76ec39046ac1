#!/bin/bash
# Builds the README's example against the installed library, in each way that users do, and runs it.
set -euo pipefail
work=$(mktemp -d) server=
trap 'kill $server 2>/dev/null || true; rm -rf "$work"' EXIT
cd "$work"
cp "${top_srcdir:?}"/{tools/examples/echo.c,tests/install/{hooked.c,CMakeLists.txt}} .
libdir=$(pkg-config --variable=libdir copool)

fail() {
    echo "$1" >&2
    exit 1
}

echoes() {
    local output banner reply
    exec {output}< <(exec "$1" 127.0.0.1:0)
    server=$!
    read -r -t 60 -u "$output" banner || fail "$1 did not start"
    exec 3<>"/dev/tcp/127.0.0.1/${banner##*:}"
    echo hello >&3
    read -r -t 60 -u 3 reply || true
    [[ $reply == hello ]] || fail "$1 answered '$reply'"
    kill "$server"
    server=
    echo "ok $1"
}

# use KIND LIBRARY FLAGS
use() {
    local strict=(-Wall -Wextra -Wpedantic -Werror '-Wl,--as-needed') flags
    read -ra flags <<<"$3"
    ${CC:?} -std=c11 "${strict[@]}" echo.c "${flags[@]}" -o "c-$1"
    echoes "./c-$1"
    ${CXX:?} -std=c++20 "${strict[@]}" -x c++ echo.c -x none "${flags[@]}" -o "c++20-$1"
    echoes "./c++20-$1"
    if [[ $(nm --defined-only "$2") == *' T nanosleep'* ]]; then
        $CC -D_GNU_SOURCE "${strict[@]}" hooked.c "${flags[@]}" -ldl -o "hooked-$1"
        "./hooked-$1" || fail "the $1 library lost its hooks"
    fi
}

[[ -e $libdir/libcopool.a || -e $libdir/libcopool.so ]] || fail "no library is in $libdir"

if [[ -e $libdir/libcopool.a ]]; then
    static=$(pkg-config --cflags --libs --static copool)
    use static "$libdir/libcopool.a" "${static/-lcopool/-l:libcopool.a}"
    [[ $(readelf -d c-static) != *libcopool* ]] || fail "the static program needs the shared library"
fi

if [[ -e $libdir/libcopool.so ]]; then
    use shared "$libdir/libcopool.so" "$(pkg-config --cflags --libs copool) -Wl,-rpath,$libdir"
    [[ $(readelf -d c-shared) == *'[libcopool.so.0]'* ]] || fail "the soname has changed"
    [[ $(readelf -d c-shared) != *jemalloc* ]] || fail "jemalloc has replaced the program's malloc"
    cmake -S . -B cmake >/dev/null
    cmake --build cmake >/dev/null
    echoes cmake/echo
fi
