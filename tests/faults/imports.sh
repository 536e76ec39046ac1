#!/bin/bash
# each_failure can fail every call by which the library asks for memory, a mapping or a thread.
set -euo pipefail
cd "${top_builddir:?}"

# Whatever else in libc allocates does so through the malloc, calloc and realloc of inject.c.
asking='^((m|c|re|v|pv|aligned_)alloc|[mrx]allocx|(posix_)?memalign|mmap(64)?|mremap|mprotect|s?brk'
asking+='|(pthread|thrd|timer|timerfd)_create|clone|epoll_(create1?|ctl)|eventfd)$'

imported=$(nm --undefined-only --format=just-symbols .libs/libcopool.a | grep -E "$asking" | sort -u)
injected=$(nm --defined-only --format=just-symbols tests/faults/each_failure | sed 's/^__wrap_//')
for name in $imported; do
    grep -qxF "$name" <<<"$injected" && continue
    echo "tests/faults/inject.c cannot fail $name" >&2
    exit 1
done
