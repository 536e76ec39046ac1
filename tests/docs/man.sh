#!/bin/bash
# Every exported call has a man page that names it, and groff finds no fault in any.
set -euo pipefail
: "${top_srcdir:?}" "${top_builddir:?}"
[[ $COPOOL_TEST_MODE == default ]] && command -v groff >/dev/null || exit 77

cd "$top_builddir/man"
status=0
while read -r name; do
    page=$(sed -n 's|^[.]so man3/||p' "$name.3")
    grep -q "[ *]$name(" "${page:-$name.3}" || { echo "no page declares $name" && status=1; }
done < <(grep -E '^(co_|GetCurrThreadCo)' "$top_srcdir/tests/install/exports.txt")

while read -r page; do
    warnings=$(groff -man -ww -z -Tutf8 -rLL=120n "$page" 2>&1)
    [[ -z $warnings ]] || { echo "$warnings" && status=1; }
done < <(grep -L '^[.]so ' ./*)
exit $status
