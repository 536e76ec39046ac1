#!/bin/bash
# perf names a worker's thread, and unwinds a task to the bottom of its stack.
set -euo pipefail
: "${top_builddir:?}"
[[ ${COPOOL_TEST_MODE:-default} == default ]] || exit 77

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
record() {
    timeout 100 perf record -q -N -B -e cpu-clock:u -F 200 --call-graph dwarf -o "$work/data" "$@"
}
record true || exit 77 # perf is missing, or not allowed here

record "$top_builddir/tests/diag/subject" 300
stacks=$(timeout 100 perf script -i "$work/data" --no-inline -F comm,ip,sym |
    awk -v RS= '{ gsub(/\n[ \t]*[0-9a-f]+/, ""); $1 = $1; print }' | sort | uniq -c)
echo "$stacks"
grep -q 'subject/0 inner_work outer_work cp_carrier_main cp_context_start' <<<"$stacks"
