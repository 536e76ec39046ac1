#!/bin/bash
# The assembly's ELF notes are true, even where the compiler claims every protection for C.
set -euo pipefail
: "${top_srcdir:?}" "${CC:?}"
object=$(mktemp)
trap 'rm -f "$object"' EXIT

fail() {
    echo "$source: $1" >&2
    exit 1
}

cpu=$($CC -dumpmachine)
case $cpu in
aarch64*) protect=-mbranch-protection=standard claim='AArch64 feature: BTI' ;;
*) protect=-fcf-protection=full claim= ;;
esac

for source in context.S vfork.S; do
    $CC $protect -I"$top_srcdir" -c "$top_srcdir/arch/$source" -o "$object"

    stack=$(readelf -SW "$object" | grep -F .note.GNU-stack) ||
        fail "the stack is executable by default"
    [[ $stack != *' X '* ]] || fail "the stack is executable"

    claimed=$(readelf -n "$object" | grep -Eo '(AArch64|x86) feature: .*' || true)
    [[ $claimed == "$claim" ]] || fail "the object claims '$claimed', not '$claim'"

    [[ $cpu == aarch64* ]] || continue
    code=$("$($CC -print-prog-name=objdump)" -d "$object")
    functions=$(grep -c '>:$' <<<"$code")
    pads=$(grep -A1 '>:$' <<<"$code" | grep -cw bti)
    ((pads == functions)) || fail "$pads of $functions functions begin with a landing pad"
    if grep -qw br <<<"$code"; then fail "a jump may land where there is no pad"; fi
done
