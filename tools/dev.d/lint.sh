# shellcheck shell=bash
# The format check and the linters.

# The project's files that match the regular expression, by name or by #! line.
sources() {
    local file first
    find arch include runtime pool tests tools .ci -type f -not -name '*.pyc' | sort |
        while read -r file; do
            read -r first <"$file" || true
            if [[ $file =~ $1 || ($first == '#!'* && $first =~ $1) ]]; then echo "$file"; fi
        done
}

mode_lint() {
    local files
    mapfile -t files < <(sources '[.](c|h|cc|cpp)$')
    check clang-format clang-format --dry-run -Werror "${files[@]}"

    # The parts of tools/dev are checked where it sources them.
    mapfile -t files < <(sources '^#!.*[ /](ba)?sh$')
    check shellcheck shellcheck --external-sources --check-sourced "${files[@]}"

    mapfile -t files < <(sources '[.]py$|^#!.*python')
    check flake8 flake8 --max-line-length=100 "${files[@]}"
    check mypy mypy --strict --ignore-missing-imports --scripts-are-modules \
        --cache-dir="$build/mypy" "${files[@]}"

    tidy library '^(runtime|pool)/.*[.]c$'
    # Path analysis takes most of the time, and is spent on the library.
    tidy programs '^(tests|tools)/.*[.]c$' '--checks=-clang-analyzer-*'
}

# tidy NAME PATTERN OPTION...
tidy() {
    local flags
    read -ra flags <<<"$(pkg-config --cflags-only-I liburcu-bp hiredis libpq libmariadb)"
    sources "$2" >"$results/lint/$1"
    patience=900 check "clang-tidy/$1" xargs -a "$results/lint/$1" -P "$cores" -I{} \
        clang-tidy --quiet "${@:3}" {} -- -std=gnu11 -fno-caret-diagnostics -D_GNU_SOURCE \
        -DCP_WITH_HOOKS -DHAVE_JEMALLOC -I. -Iinclude "${flags[@]/#-I/-isystem}"
}
