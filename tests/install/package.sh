#!/bin/bash
# Installs from a fresh copy of what git holds, and then from the tarball made of that copy.
set -euo pipefail
cd "${top_srcdir:?}"
[[ -e .git ]] || exit 77
work=$(mktemp -d)
trap 'chmod -R u+w "$work"; rm -rf "$work"' EXIT

fail() {
    echo "$1" >&2
    exit 1
}

mkdir "$work/clone"
git ls-files --cached --others --exclude-standard | sort >"$work/files"
xargs -d '\n' -a "$work/files" cp --parents -t "$work/clone"
cd "$work/clone"
autoreconf --install
flags=(CFLAGS=-O0 CXXFLAGS=-O0) # which builds fastest
./configure --prefix="$work/prefix" "${flags[@]}"
MAKEFLAGS=-j$(nproc)
export MAKEFLAGS

make install DESTDIR="$work/stage"
[[ ! -e $work/prefix ]] || fail "make install wrote outside DESTDIR"
make install
diff -r "$work/prefix" "$work/stage/$work/prefix"
make installcheck
make uninstall
left=$(find "$work/prefix" ! -type d)
[[ -z $left ]] || fail "make uninstall left $left"

# The suites have modes of their own; the next check shows that the tarball has all they need.
make distcheck DISTCHECK_CONFIGURE_FLAGS="${flags[*]}" check_PROGRAMS= TESTS=tests/install/exports.sh
missing=$(tar tf copool-*.tar.gz | cut -d/ -f2- | sort | comm -13 - "$work/files" | sed /^.gitignore$/d)
[[ -z $missing ]] || fail "the tarball lacks $missing"
