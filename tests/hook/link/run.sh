#!/bin/bash
# However the library is linked or loaded, its hooks work, or one line says why they do not.
set -euo pipefail
export LC_ALL=C
mode=${COPOOL_TEST_MODE:-default}
libraries=${top_builddir:?}/.libs
here=${top_srcdir:?}/tests/hook/link
[[ $mode =~ ^(default|no-jemalloc)$ && -e $libraries/libcopool.so ]] || exit 77
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

pc_line() {
    sed -n "s/^$1: //p" "$top_builddir/copool.pc" | sed "s|-L\${libdir}||"
}
read -ra libs <<<"-L$libraries -Wl,-rpath,$libraries $(pc_line Libs)"
read -ra private <<<"$(pc_line Libs.private)"

compile() {
    ${CC:?} -D_GNU_SOURCE -I"$top_srcdir/include" -fPIC -Wl,--as-needed "$@"
}

# expect NAME OUTPUT LOGGED COMMAND...: an empty LOGGED means that nothing is logged.
expect() {
    local name=$1 output=$2 logged=$3 actual
    shift 3
    if actual=$("$@" 2>log) && [[ $actual == "$output" && $(<log) == *"$logged"* ]] &&
        (($(wc -l <log) == (${#logged} > 0))); then
        echo "ok $name"
    else
        echo "$name: printed '$actual' and logged '$(<log)'" >&2
        exit 1
    fi
}

hooks_of() {
    nm --dynamic --defined-only --format=just-symbols "$1" | grep -v '^co_\|^GetCurrThreadCo' | sort
}

compile -c "$here/main.c" "$here/probe.c"
compile main.o probe.o "${libs[@]}" -o shared
expect shared 'live parks' '' ./shared

if [[ -e $libraries/libcopool.a ]]; then
    archive=("${libs[@]/#-lcopool/-l:libcopool.a}" "${private[@]}")
    compile main.o probe.o "${archive[@]}" -o archive
    expect archive 'live parks' '' ./archive
    compile main.o "${archive[@]}" -Wl,--export-dynamic -o bare
    expect 'every hook leaves the archive' '' '' \
        comm -23 <(hooks_of "$libraries/libcopool.so") <(hooks_of bare)
fi

compile main.o probe.o -Wl,--no-as-needed -lc "${libs[@]}" -o libc-first
expect '-lc first' 'lost blocks' 'searches libc first' ./libc-first
expect '-lc first, cured' 'live parks' '' env LD_PRELOAD="$libraries/libcopool.so" ./libc-first

compile -shared probe.o "${libs[@]}" -o libprobe.so
uses_probe=(main.o '-Wl,--no-as-needed' "$work/libprobe.so" '-Wl,--as-needed')
compile "${uses_probe[@]}" -o indirect
expect indirect 'lost blocks' 'indirect dependency' ./indirect
compile "${uses_probe[@]}" "${libs[@]}" -o direct
expect 'indirect, cured' 'live parks' '' ./direct

compile main.o -o host
loads=(./host ./libprobe.so)
# Whether jemalloc's thread-local data fits the room that the loader keeps depends on both builds.
if [[ ${private[*]} == *jemalloc* && $("${loads[@]}" 2>log) == 'not loaded' ]]; then
    expect 'dlopen, refused' 'not loaded' 'libjemalloc.so.2: cannot allocate memory in static TLS' \
        "${loads[@]}"
    loads=(env GLIBC_TUNABLES=glibc.rtld.optional_static_tls=8192 "${loads[@]}")
fi
expect dlopen 'lost blocks' 'loaded by dlopen' "${loads[@]}"
expect 'global dlopen' 'lost blocks' 'loaded by dlopen' "${loads[@]}" global
expect 'dlopen, cured' 'live parks' '' env LD_PRELOAD="$libraries/libcopool.so" ./host ./libprobe.so

compile -shared "$here/resolver.c" -o resolver.so
compile main.o "${libs[@]}" -Wl,--no-as-needed "$work/resolver.so" -o resolver
expect 'a resolver that fails' 'done' '' ./resolver

compile -shared "$here/allocator.c" -o allocator.so
compile main.o probe.o "${libs[@]}" -Wl,--no-as-needed "$work/allocator.so" -o allocator-early
expect 'allocator, linked' 'live parks' '' env ALLOCATOR_OPTIONS=1 ./allocator-early
expect 'allocator, preloaded' 'live parks' '' \
    env ALLOCATOR_OPTIONS=1 LD_PRELOAD="$work/allocator.so" ./shared
for allocator in libjemalloc.so.2 libtcmalloc_minimal.so.4; do
    path=$($CC -print-file-name=$allocator)
    if [[ -e $path ]]; then
        expect "$allocator" 'live parks' '' env LD_PRELOAD="$path" ./shared
    else
        echo "skipped $allocator: it is not installed"
    fi
done

# The C++ runtime's guards are out of the hooks' reach in these two.
${CXX:?} -fPIC -c "$here/statics.cpp"
$CXX -static-libstdc++ main.o statics.o "${libs[@]}" -o statics
expect 'static libstdc++' '2 15' '' ./statics
$CXX -shared statics.o -o statics.so
expect 'C++ plug-in' '2 15' '' env LD_PRELOAD="$libraries/libcopool.so" ./host ./statics.so
