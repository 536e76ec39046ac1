#!/bin/bash
# Under the mode's tool, a correct program runs clean and each planted bug is reported where it is.
set -euo pipefail
program=("${top_builddir:?}/tests/checkers/planted")
if [[ ${COPOOL_TEST_MODE:?} == valgrind ]]; then
    program=(valgrind -q --error-exitcode=9 --leak-check=full --errors-for-leak-kinds=definite
        --show-leak-kinds=definite --fair-sched=yes "${program[@]}")
fi

fail() {
    printf '%s\n%s\n' "$1" "$output" >&2
    exit 1
}

# reported BUG MESSAGE FUNCTION
reported() {
    if output=$("${program[@]}" "$1" 2>&1); then fail "$1 went unnoticed"; fi
    [[ $output == *"$2"*"$3"* ]] || fail "$1 was not reported as '$2' in $3"
}

output=$("${program[@]}" 2>&1) || fail "the correct program failed"
[[ -z $output ]] || fail "the correct program drew a complaint"

case $COPOOL_TEST_MODE in
asan)
    reported use-after-free heap-use-after-free commit_bug
    reported stack-overrun stack-buffer-overflow commit_bug
    reported overflow 'signed integer overflow' commit_bug
    reported leak 'Direct leak of 4 byte' commit_bug
    ;;
tsan)
    reported race 'data race' 'race '
    reported use-after-free heap-use-after-free commit_bug
    ;;
valgrind)
    reported use-after-free 'Invalid read' commit_bug
    reported uninitialized 'uninitialised value' commit_bug
    reported leak 'definitely lost' commit_bug
    ;;
esac
