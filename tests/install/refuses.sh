#!/bin/bash
# configure refuses other CPUs and systems, and says which it takes.
set -euo pipefail
[[ ${COPOOL_TEST_MODE:?} == default ]] || exit 77
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

refuses() {
    local said
    if said=$("${top_srcdir:?}/configure" --host="$1" 2>&1) || [[ $said != *"$2"* ]]; then
        echo "$said"
        exit 1
    fi
}

refuses riscv64-linux-gnu 'only on x86-64, i386 and aarch64'
refuses x86_64-unknown-freebsd14 'only on Linux with glibc'
