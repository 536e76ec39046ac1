#!/bin/sh
# Runs the examples for real. Arguments go to unittest, as in: run.sh -k sigterm
set -eu

exec python3 -B -m unittest discover -v --failfast -s "${top_srcdir:?}/tests/examples" "$@"
