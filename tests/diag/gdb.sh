#!/bin/bash
# The gdb script lists coroutines and shows their backtraces, live and in a core file.
set -euo pipefail
: "${top_srcdir:?}" "${top_builddir:?}"

subject=$top_builddir/tests/diag/subject
debug() { timeout 100 gdb -nx -batch -iex 'set debuginfod enabled off' "$@" 2>&1; }
[[ ${COPOOL_TEST_MODE:-default} == default ]] || exit 77
debug -ex 'python import gdb.unwinder' || exit 77

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
commands=(-ex "source $top_srcdir/tools/gdb/copool_gdb.py" -ex 'co list' -ex 'co bt private'
    -ex 'co bt sharer 1 full' -ex 'co bt 7 full' -ex 'co bt outer_work' -ex 'co bt nobody'
    -ex 'co list nobody' -ex 'co bt' -ex 'co frames' -ex 'echo afterwards\n' -ex backtrace)

# expect OUTPUT PATTERN..., where each pattern must match on from the one before.
expect() {
    local rest=$1 pattern
    for pattern in "${@:2}"; do
        if [[ $rest != *"$pattern"* ]]; then
            printf '%s\n\nExpected next: %s\n' "$1" "$pattern"
            exit 1
        fi
        rest=${rest#*"$pattern"}
    done
}

check() {
    expect "$1" 'task private: waiting for sem' 'task sharer 6: waiting' 'task outer_work: running' \
        'task private' ' inner_wait (' ' outer_wait (' ' cp_carrier_main (' \
        'task sharer 1' ' inner_wait (' 'ticket = 7001' ' outer_wait (' ' cp_carrier_main (' \
        'task sharer 6' ' inner_wait (' 'ticket = 7006' ' outer_wait (' \
        'task outer_work' ' inner_work (' ' outer_work (' \
        'No coroutine is called "nobody"' 'No line has "nobody"' 'Usage: co bt' 'Usage: co list' \
        afterwards ' all_set (' ' outer_work ('
}

live=$(debug -ex 'break all_set' -ex run "${commands[@]}" -ex "co gcore $work/saved" -ex continue \
    "$subject" || true)
[[ $live != *'ptrace: Operation not permitted'* ]] || exit 77
check "$live"
expect "$live" '"subject/0"' 'exited normally'
check "$(debug "${commands[@]}" "$subject" "$work/saved" || true)"

# finds ARGUMENT NAME, where NAME is as `co list` prints it.
lookups=() answers=()
finds() {
    lookups+=(-ex "echo <${#answers[@]}>" -ex "co bt $1")
    answers+=("task $2: ")
}
finds 'say "hi"' 'say "hi"'
finds '"say \"hi\"" full' 'say "hi"'
finds '"\"private\""' '"private"'
finds '"private"' private
finds '"C:\\new"' 'C:\new'
finds 'C:\new' 'C:\new'
finds '"C:\new"' 'C:\new'
finds 'two  blanks' ' two  blanks '
finds '" two  blanks "' ' two  blanks '
finds 'disk full' 'disk full'
finds '"disk" full' disk
finds café café
finds 'odd\t\x85\xff' 'odd\t\x85\xff'
finds '"odd\x09\xc2\x85\xff"' 'odd\t\x85\xff'
finds '"say \"h..."' 'say "hi"'
finds 2 'sharer 1'
finds '"2"' 2
finds 'outer_work()' outer_work
found=$(LC_ALL=C.UTF-8 debug "${commands[@]:0:2}" "${lookups[@]}" "$subject" "$work/saved" || true)
for i in "${!answers[@]}"; do
    expect "$(grep -aF "<$i>" <<<"$found")" "${answers[i]}"
done

# The kernel's own core file, where it is written to the process's folder.
cd "$work"
if [[ $(</proc/sys/kernel/core_pattern) == core ]] && ulimit -c unlimited; then
    # gdb may fail as the threads die under it; the core is what counts.
    debug -ex 'break all_set' -ex run -ex delete -ex 'signal SIGABRT' "$subject" >/dev/null || true
    check "$(debug "${commands[@]}" "$subject" core* || true)"
fi
