#!/bin/sh
# Runs the examples for real. Arguments go to unittest, as in: run.sh -k sigterm
set -eu

if [ "${COPOOL_TEST_MODE:-}" = aarch64 ]; then
    echo "the examples are not built for this machine's CPU"
    exit 77
fi
exec python3 -B -m unittest discover -v --failfast -s "${top_srcdir:?}/tests/examples" "$@"
