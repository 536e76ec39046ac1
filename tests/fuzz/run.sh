#!/bin/sh
# Builds each libFuzzer target with clang and runs it: run.sh [SECONDS-EACH]
# A finding is printed with its input, and fails the run.
set -eu

seconds=${1:-5}
source=${top_srcdir:-$(dirname "$0")/../..}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# fuzz TARGET PARSER SEED...
fuzz() {
    target=$1 parser=$2
    shift 2
    clang -std=gnu11 -g -O1 -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all \
        -D_GNU_SOURCE -I"$source" -I"$source/include" -o "$work/$target" \
        "$source/tests/fuzz/$target.c" "$source/$parser"
    mkdir "$work/$target.seeds"
    while [ $# -gt 0 ]; do
        printf %b "$1" >"$work/$target.seeds/$#"
        shift
    done
    if ! "$work/$target" -max_total_time="$seconds" -max_len=600 -timeout=30 \
        -artifact_prefix="$work/finding-" "$work/$target.seeds" >"$work/log" 2>&1; then
        tail -n 60 "$work/log"
        od -c "$work"/finding-*
        exit 1
    fi
    echo "fuzz $target: $(tail -n 1 "$work/log")"
}

fuzz settings runtime/settings_parse.c auto '"256 KiB"' 0-3,8 50us 500ms off SIGUSR1 rtmax-1
fuzz address runtime/io/address.c 127.0.0.1:80 '[::ffff:127.0.0.1]:80' '[fe80::1%lo]:0' \
    localhost:65535 :80 unix:/run/a unix:@a
fuzz cgroup runtime/cgroup.c \
    '0::/a/b\n|30 22 0:26 /a /c\\040g rw - cgroup2 cgroup2 rw\n|150000 100000\n|max 100000\n' \
    '2:cpu,cpuacct:/a\n0::/\n|3 2 0:2 / /cpu rw - cgroup cgroup rw,cpu\n|50000\n|100000\n|-1\n'
